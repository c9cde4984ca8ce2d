"""For loads that send SQL themselves."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from pagecrypt.workloads import Trial

Connection = psycopg.Connection[TupleRow]

SQL_FOLDER = Path(__file__).with_name("sql")


def shipped_sql(name: str) -> bytes:
    return (SQL_FOLDER / f"{name}.sql").read_bytes()


@contextlib.contextmanager
def measured_on(connection: Connection, trial: Trial) -> Iterator[None]:
    """`trial.measured()` for work on a connection that stays open, whose statistics the probes would get late."""
    _flush_statistics(connection)
    with trial.measured():
        yield
        _flush_statistics(connection)


def _flush_statistics(connection: Connection) -> None:
    if connection.info.server_version >= 150000:
        connection.execute("SELECT pg_stat_force_next_flush()")
