"""The archive of rows takes the place of the sums, and alerts are no longer deleted.

Sums cannot become rows, so the first tick reads the source again. Alerts, notes and messages stay, and so does what
was learnt of when the actuals arrive.
"""

import json
import struct
from contextlib import suppress
from zlib import crc32

import lz4.block
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# In a block's record of the actuals, which has 20 numbers.
BLOCK, USABLE, ARRIVED = 0, 3, 19


def upgrade() -> None:
    connection = op.get_bind()
    op.add_column("forecast_monitor_monitors", sa.Column("checksum", sa.BigInteger, nullable=False, server_default="0"))
    for name, version in connection.execute(sa.text("SELECT monitor, version FROM forecast_monitor_monitors")).all():
        progress = json.dumps({"arrivals": _arrivals(connection, name, version)})
        connection.execute(
            sa.text(
                "UPDATE forecast_monitor_monitors SET version = 0, progress = :progress, checksum = :checksum "
                "WHERE monitor = :name"
            ),
            {"name": name, "progress": progress, "checksum": crc32(progress.encode())},
        )
    op.drop_table("forecast_monitor_blobs")
    for name in ("forecast_monitor_archive", "forecast_monitor_cache"):
        op.create_table(
            name,
            sa.Column("monitor", sa.Text, primary_key=True),
            sa.Column("kind", sa.Text, primary_key=True),
            sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False, index=True),
            sa.Column("checksum", sa.BigInteger, nullable=False),
            sa.Column("data", sa.LargeBinary),
        )
        if connection.dialect.name == "postgresql":  # the blobs are compressed already
            op.execute(f"ALTER TABLE {name} ALTER COLUMN data SET STORAGE EXTERNAL")
    op.add_column(
        "forecast_monitor_alerts", sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("forecast_monitor_alerts", sa.Column("tell_at", sa.Double))


def _arrivals(connection: sa.Connection, name: str, version: int) -> dict[int, int]:
    query = sa.text(
        "SELECT data FROM forecast_monitor_blobs WHERE monitor = :name AND kind = 'marks' AND key = 1 "
        "AND version <= :version ORDER BY version DESC"
    )
    data = connection.scalar(query, {"name": name, "version": version})
    with suppress(lz4.block.LZ4BlockError, struct.error, ValueError, TypeError):  # a damaged state must open too
        records = struct.iter_unpack("<20q", lz4.block.decompress(bytes(data)[8:]))
        return {record[BLOCK]: record[ARRIVED] for record in records if record[USABLE]}
    return {}
