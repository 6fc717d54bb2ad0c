"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "forecast_monitor_monitors",
        sa.Column("monitor", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_table(
        "forecast_monitor_blobs",
        sa.Column("monitor", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False, index=True),
        sa.Column("data", sa.LargeBinary),
    )
    op.create_table(
        "forecast_monitor_alerts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("monitor", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text) for name in ("series", "direction", "resolved", "note")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("model", "kind", "subject", "message")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("since", "raised")),
        sa.Column("size", sa.Double, nullable=False),
        sa.Column("acknowledged", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
