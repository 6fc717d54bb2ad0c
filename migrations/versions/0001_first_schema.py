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
        *(sa.Column(name, sa.Double, nullable=False) for name in ("size", "opened_at", "closed_at")),
        sa.Column("acknowledged", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "forecast_monitor_outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("monitor", sa.Text),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("next_try", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "forecast_monitor_channels",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("error", sa.Text),
        sa.Column("failures", sa.BigInteger, nullable=False),
        sa.Column("digest_day", sa.Text),
        sa.Column("digest_at", sa.Double),
    )
