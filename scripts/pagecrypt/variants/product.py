"""How the workload `operations` drives a vendor's product, where that differs from stock PostgreSQL."""

from typing import Annotated

from pydantic import Field

from pagecrypt.variants import Feature


class Product(Feature):
    AFFECTS_STORAGE = False

    # Takes pg_basebackup's options, and lies beside postgres.
    backup_program: Annotated[str, Field(pattern=r"^[\w-]+$")] = "pg_basebackup"
    backup_args: tuple[str, ...] = ()
    # Files or folders of the data directory that the backup program expects to find in its target.
    backup_needs: tuple[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], ...] = ()
    # Rotate the master key: first these statements, then this shell command, as the server's user with PGDATA set.
    rotate_sql: tuple[str, ...] = ()
    rotate_command: str | None = None


FEATURE = Product
