"""Copies a whole state, as of one moment, between SQLite and PostgreSQL in any direction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import URL, Connection, MetaData, RowMapping, Table, delete, func, insert, select

from monitor.errors import ConfigError, Damaged, MonitorError
from monitor.store import schema
from monitor.store.blobs import checksum
from monitor.store.database import NO_STATE, Store

BLOBS_AT_ONCE, ROWS_AT_ONCE = 8, 1000


def file_store(path: Path) -> Store:
    return Store(SecretStr(URL.create("sqlite", database=str(path.absolute())).render_as_string()))


def copy_state(source: Store, target: Store) -> None:
    """All or nothing, and in the source's own revision. The target must have no monitor, and its lock must be held."""
    if (revision := source.revision()) is None:
        raise MonitorError(NO_STATE.format(source.name))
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
            for rows in _rows(reading, table):
                writing.execute(insert(table), [dict(row) for row in rows])
            if "id" in table.c:
                _continue_ids(writing, table, _last_id(reading, table))


def _in_use(target: Store) -> str:
    return f"There is a state in {target.name} already, and it was left as it is. Move it away, or name another."


def _rows(connection: Connection, table: Table) -> Iterator[Sequence[RowMapping]]:
    query, has_blobs = select(table), "data" in table.c
    if has_blobs:  # not those of a tick that is under way
        query = query.where(
            table.c.version
            <= select(schema.monitors.c.version).where(schema.monitors.c.monitor == table.c.monitor).scalar_subquery()
        )
    result = connection.execute(query, execution_options={"yield_per": BLOBS_AT_ONCE if has_blobs else ROWS_AT_ONCE})
    for rows in result.mappings().partitions():
        for row in rows if table.name == schema.archive.name else ():
            if not isinstance(row["data"], bytes) or row["checksum"] != checksum(row["kind"], row["key"], row["data"]):
                raise Damaged(
                    f"Nothing was copied, as the archive of {row['monitor']} is damaged in the {row['kind']}. "
                    "Keep your older backups. `run --once --full` mends it, or says what can be done."
                )
        yield rows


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
