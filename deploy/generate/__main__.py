"""Writes the dashboards and the Prometheus rules: python -m deploy.generate"""

from pathlib import Path

from deploy.generate import files

for name, text in files().items():
    (Path(__file__).parents[1] / name).write_text(text, encoding="utf-8")
