"""The manual and the examples agree with the code."""

import re

import pytest
from support.data import ROOT

from docs.generate import pages
from monitor.settings.load import load


def test_the_reference_pages_are_current():
    stale = [name for name, text in pages().items() if (ROOT / "docs" / name).read_text() != text]
    assert not stale, "Run: python -m docs.generate"


@pytest.mark.parametrize("path", sorted((ROOT / "config").iterdir()), ids=lambda path: path.name)
def test_the_examples_load(path):
    assert load(path).monitors


@pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", path.read_text()):
        assert (path.parent / target).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (path.parent / target).read_text().lower()
