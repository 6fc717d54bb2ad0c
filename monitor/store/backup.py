"""Copies a whole state, as of one moment, between SQLite and PostgreSQL in any direction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import URL, Connection, LargeBinary, MetaData, RowMapping, Table, cast, delete, func, insert, select

from monitor.archive.archive import Archive
from monitor.errors import ConfigError, Damaged, MonitorError
from monitor.store import schema
from monitor.store.blobs import BlobReader, DamagedBlob
from monitor.store.database import NO_STATE, Store
from monitor.store.state import committed

BLOBS_AT_ONCE, ROWS_AT_ONCE = 8, 1000


def file_store(path: Path) -> Store:
    """Without a write-ahead log, so that the one file is all of it, and can be read where nothing can be written."""
    return Store(SecretStr(URL.create("sqlite", database=str(path.absolute())).render_as_string()), "DELETE")


def copy_state(source: Store, target: Store) -> list[str]:
    """All or nothing, and in the source's own revision. The target must have no monitor, and its lock must be held.

    A damaged archive beside a sound one is copied as it is. Gives a sentence for each.
    """
    if (revision := source.revision()) is None:
        raise MonitorError(NO_STATE.format(source.name))
    with source.reading() as reading:
        damages = _verify(reading) if revision == schema.REVISION else []
    if target.revision() not in (None, revision):
        raise ConfigError(_in_use(target))
    target.upgrade(revision)
    with source.reading() as reading, target.ticking() as writing:
        if writing.scalar(select(func.count()).select_from(schema.monitors)):
            raise ConfigError(_in_use(target))
        tables = MetaData()
        tables.reflect(writing, only=lambda name, _: name.startswith(schema.PREFIX) and name != schema.VERSION_TABLE)
        for table in tables.tables.values():
            writing.execute(delete(table))
            for rows in _rows(source, reading, table):
                writing.execute(insert(table), [dict(row) for row in rows])
            if "id" in table.c:
                with source.errors():
                    last = _last_id(reading, table)
                _continue_ids(writing, table, last)
    return damages


def _in_use(target: Store) -> str:
    return f"There is a state in {target.name} already, and it was left as it is. Move it away, or name another."


def _verify(connection: Connection) -> list[str]:
    """All that cannot be derived."""
    names = connection.scalars(select(schema.monitors.c.monitor).union(select(schema.archive.c.monitor))).all()
    damages = []
    for name in names:
        version, _ = committed(connection, name) or (0, None)
        try:
            archive = Archive(BlobReader(connection, schema.archive, name, version), is_new=not version)
            archive.series_table(["name"])
            for side, layout in archive.index.layouts.items():
                for page in layout.pages:
                    archive.blobs.read(side, list(page.parts))
        except DamagedBlob as damage:
            damages.append(f"{name}: {damage}")
    if damages and len(damages) == len(names):
        raise Damaged(f"{damages[0]} Nothing was copied; keep your older backups.")
    return damages


def _rows(store: Store, connection: Connection, table: Table) -> Iterator[Sequence[RowMapping]]:
    at_once = BLOBS_AT_ONCE if "data" in table.c else ROWS_AT_ONCE
    # SQLite lets damage turn a blob into text.
    query = select(*(cast(own, LargeBinary).label(own.name) if own.name == "data" else own for own in table.c))
    with store.errors():  # or the target would be blamed
        yield from connection.execute(query, execution_options={"yield_per": at_once}).mappings().partitions()


def _last_id(connection: Connection, table: Table) -> int:
    """Also if its row has gone, so that no id is given twice."""
    query = (
        f"SELECT seq FROM sqlite_sequence WHERE name = '{table.name}'"
        if connection.dialect.name == "sqlite"
        else f"SELECT pg_sequence_last_value(pg_get_serial_sequence('{table.name}', 'id'))"
    )
    return int(connection.exec_driver_sql(query).scalar() or 0)


def _continue_ids(connection: Connection, table: Table, last: int) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"DELETE FROM sqlite_sequence WHERE name = '{table.name}'")
        connection.exec_driver_sql(f"INSERT INTO sqlite_sequence VALUES ('{table.name}', {last})")
    elif last:
        connection.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{table.name}', 'id'), {last})")
