"""Opens a monitor's two tables."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache

from pydantic import SecretStr
from sqlalchemy import URL, Engine

from monitor.settings.monitor import Monitor
from monitor.source.embedded import DuckDB, SQLite
from monitor.source.mysql import MySQL
from monitor.source.postgres import PackedPostgres, Postgres
from monitor.source.session import Session
from monitor.source.table import SourceTable
from monitor.urls import parse_url

SESSIONS: dict[str, type[Session]] = {
    "postgresql": Postgres,
    "mysql": MySQL,
    "mariadb": MySQL,
    "sqlite": SQLite,
    "duckdb": DuckDB,
}


@lru_cache(maxsize=2048)
def _engine(url: URL, timeout: float) -> Engine:
    return _session_class(url).engine_for(url, timeout)


def _session_class(url: URL) -> type[Session]:
    packed = url.drivername in ("postgresql", "postgresql+psycopg")
    return PackedPostgres if packed else SESSIONS.get(url.get_backend_name(), Session)


def open_session(secret: SecretStr, timeout: float) -> Session:
    url = parse_url(secret)
    return _session_class(url)(_engine(url, timeout), url, timeout)


@contextmanager
def open_tables(monitor: Monitor) -> Iterator[tuple[SourceTable, SourceTable]]:
    """The forecasts and the actuals, in one snapshot if they share a database."""
    with ExitStack() as stack:
        urls = [monitor.url_of(side) for side in (monitor.forecasts, monitor.actuals)]
        timeout = monitor.query_timeout.total_seconds()
        sessions = {url: stack.enter_context(closing(open_session(url, timeout))) for url in dict.fromkeys(urls)}
        yield (
            SourceTable(sessions[urls[0]], monitor, monitor.forecasts),
            SourceTable(sessions[urls[1]], monitor, monitor.actuals),
        )
