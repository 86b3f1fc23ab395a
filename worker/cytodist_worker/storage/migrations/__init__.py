"""The database's migrations, which Alembic runs."""

from pathlib import Path

from sqlalchemy import Connection, inspect

REVISIONS = ("0001",)
"""Every revision of the schema that this release knows, oldest first."""


def revision_of(connection: Connection) -> str | None:
    """Return the revision that a database has, or None if it is empty. This does not load Alembic, which is slow."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def migrate(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
