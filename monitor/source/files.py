"""CSV and Parquet files, through DuckDB's readers. CSV cells stay text, so that DuckDB guesses no date or number."""

import csv
import glob
import re
from itertools import takewhile
from pathlib import Path

from sqlalchemy import literal

from monitor.errors import ConfigError
from monitor.source.session import QueryError, Session

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
SEPARATORS, BLANKS = ",;\t|", " \t\N{NO-BREAK SPACE}"
HEADER_WITHIN, SPARE = 50, 8
WORDS = re.compile(r"[^\d+\-.,]*[^\W\d]")
AS_TEXT = "auto_detect = false, header = false, null_padding = true, parallel = false"
QUOTED = """quote = '"', escape = '"'"""
TRIMMED = f"nullif(trim(COLUMNS(*), '{BLANKS}'), '')"


def signature(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check `file`.") from None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def open_file(session: Session, path: Path, encoding: str) -> tuple[str, str | None]:
    """The name of a table in the session that holds the file's rows, and a CSV file's separator."""
    if path.suffix.lower() in SPREADSHEETS:
        raise ConfigError(f"{path} is a spreadsheet. Save it as CSV, and name that file.")
    if path not in session.files:
        name, separator = f"file_{len(session.files)}", None
        source = session.sql(literal(glob.escape(str(path.absolute()))))
        try:
            if path.suffix.lower() in PARQUET:
                session.run(f"CREATE TEMP TABLE {name} AS FROM read_parquet({source})")
            else:
                separator = _load_csv(session, name, path, f"{source}, encoding = '{encoding}', {AS_TEXT}")
        except QueryError as error:
            fix = "Check its quotes and line ends, and save it as UTF-8 or set `encoding` to latin-1 or utf-16."
            raise ConfigError(
                f"Cannot read {path}: {error.cause}. {fix * (path.suffix.lower() not in PARQUET)}"
            ) from None
        session.files[path] = name, separator
    return session.files[path]


def _load_csv(session: Session, name: str, path: Path, options: str) -> str:
    with session.cursor() as cursor:
        whole_lines = "columns = {line: 'VARCHAR'}, delim = chr(1), quote = '', escape = '', strict_mode = false"
        cursor.execute(f"FROM read_csv({options}, {whole_lines}) LIMIT {HEADER_WITHIN}")
        separator, header = _header([line for (line,) in cursor.fetchall() if line])
        named = {f"c{place}": title for place, title in enumerate(header) if title}
        if len(named) < 2 or len(set(map(str.lower, named.values()))) < len(named):
            raise ConfigError(f"{path} needs a row that gives each of its columns a name of its own. Check its header.")
        # Some spare columns take what a row has too many of.
        columns = [f"c{place}" for place in range(len(header) + SPARE)]
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        cells = f"read_csv({options}, columns = {{{types}}}, delim = '{separator}', {QUOTED})"
        cursor.execute(f"CREATE TEMP TABLE {name}_cells AS SELECT {TRIMMED} FROM {cells}")
        is_header = " AND ".join(f"{column} = {session.sql(literal(title))}" for column, title in named.items())
        cursor.execute(f"SELECT min(rowid) FROM {name}_cells WHERE {is_header}")
        first = cursor.fetchone()[0] or 0
        rows = f"FROM {name}_cells WHERE rowid > {first} AND coalesce({', '.join(named)}) IS NOT NULL"
        cursor.execute(f"{rows} AND coalesce({', '.join(columns[len(header) :])}) IS NOT NULL LIMIT 1")
        if row := cursor.fetchone():
            raise ConfigError(
                f"{path} has a row with more cells than its header: {separator.join(filter(None, row))[:150]}. "
                "Name that column, or put quotes around values that hold the separator."
            )
        quote = session.engine.dialect.identifier_preparer.quote_identifier
        renamed = ", ".join(f"{column} AS {quote(title)}" for column, title in named.items())
        cursor.execute(f"CREATE TEMP VIEW {name} AS SELECT {renamed} {rows}")
    return separator


def _header(lines: list[str]) -> tuple[str, list[str]]:
    """The line with the most cells that hold words, by the separator that gives it those."""
    # A title may have as many; it stands above the header, and data, which has years in it, below.
    readings = [(mark, next(csv.reader([line], delimiter=mark))) for line in reversed(lines) for mark in SEPARATORS]

    def likeness(reading: tuple[str, list[str]]) -> tuple[int, bool]:
        return sum(bool(WORDS.match(cell)) for cell in reading[1]), not re.search(r"\d{4}", "".join(reading[1]))

    mark, cells = max(readings, key=likeness, default=(",", []))
    marked = [own for own in readings if own[0] == mark]
    alike = [own for own in marked if likeness(own)[0] == likeness((mark, cells))[0]]
    if len(alike) > 2 or (alike and alike[0] is marked[0]):  # the data is all words too, as in a master table
        cells = alike[-1][1]
    below = [own for other, own in takewhile(lambda reading: reading[1] is not cells, readings) if other == mark]
    while below and 1 < likeness((mark, below[-1]))[0] == len(below[-1]) < len(cells):  # a title with many commas
        cells = below.pop()
    return mark, [cell.strip(BLANKS) for cell in cells]
