"""Alembic runs this file. The connection comes from `migrate`, and is in a transaction already."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
