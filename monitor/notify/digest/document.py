"""What a digest is made of, whatever it is rendered as. All of it is plain text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["", "good", "open", "new"]


@dataclass
class Link:
    """To another view of the page. Elsewhere it is only its text."""

    text: str
    view: str
    query: dict[str, str]

    def __str__(self) -> str:
        return self.text


@dataclass
class Line:
    text: str
    lead: str | Link = ""  # set in bold before the text
    aside: str = ""


@dataclass
class Table:
    headers: list[str]
    rows: Sequence[Sequence[str | Link]]
    left: int = 1  # so many columns are text, and the others numbers


@dataclass
class Chart:
    caption: str
    query: dict[str, str]  # by which the page asks for it
    draw: Callable[[], bytes]


@dataclass
class Part:
    title: str
    lines: list[Line] = field(default_factory=list)
    table: Table | None = None
    charts: list[Chart] = field(default_factory=list)
    tone: Tone = ""
    search: dict[str, str] | None = None  # the query of a search box, on the page

    def __bool__(self) -> bool:
        return bool(self.lines or self.charts or self.search or (self.table and self.table.rows))


@dataclass
class Section:
    title: str
    subtitle: str
    parts: list[Part]


@dataclass
class Document:
    headline: str
    tone: Tone
    verdict: list[Part]
    sections: list[Section] = field(default_factory=list)
    footer: str = ""

    @property
    def subject(self) -> str:
        return f"Forecasts: {self.headline}"

    def charts(self) -> Iterator[Chart]:
        return (chart for section in self.sections for part in section.parts for chart in part.charts)
