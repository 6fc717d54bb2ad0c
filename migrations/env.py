"""Alembic's entry point. The monitor applies the revisions itself, on the connection that it passes in."""

from alembic import context

from monitor.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
