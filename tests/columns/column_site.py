"""A cluster with encrypted columns, and a client for it that shares no code with the extension."""

import base64
import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pagecrypt.columns.key_holder import ensure_key
from pagecrypt.postgres.cluster import initdb, started
from pagecrypt.postgres.server import Server
from pagecrypt.postgres.setup import ServerSetup

KINDS = {"int4": b"\x11", "int8": b"\x12", "text": b"\x13"}
SIZES = {"int4": 4, "int8": 8}


class Cipher:
    def __init__(self, key):
        self._aead = AESGCM(key)

    def seal_bytes(self, kind, value):
        plain = value.encode() if kind == "text" else value.to_bytes(SIZES[kind], "big", signed=True)
        nonce = os.urandom(12)
        return KINDS[kind] + nonce + self._aead.encrypt(nonce, plain, KINDS[kind])

    def seal(self, kind, value):
        return None if value is None else base64.b64encode(self.seal_bytes(kind, value)).decode()

    def open(self, text):
        sealed = base64.b64decode(text, validate=True)
        plain = self._aead.decrypt(sealed[1:13], sealed[13:], sealed[:1])
        return plain.decode() if sealed[:1] == KINDS["text"] else int.from_bytes(plain, "big", signed=True)

    def open_rows(self, rows):
        """Every string in the rows is taken to be an encrypted value."""
        return [tuple(self.open(cell) if isinstance(cell, str) else cell for cell in row) for row in rows]


@contextlib.contextmanager
def configured(installation, feature=None):
    """A set-up with an empty cluster in `setup.folder / "data"`."""
    with tempfile.TemporaryDirectory(prefix="pagecrypt-columns-") as name:
        # The quote and the space must survive on their way into SQL.
        setup = ServerSetup(installation, Path(name) / "it's here", settings={"fsync": "off", "autovacuum": "off"})
        setup.account.own(Path(name))
        setup.account.make_folder(setup.folder)
        if feature:
            feature.configure(setup)
        initdb(setup, setup.folder / "data")
        yield setup


@contextlib.contextmanager
def served(setup):
    with started(setup, setup.folder / "data", discard=True) as server:
        for statement in setup.setup_sql:
            server.execute(statement)
        yield server


@dataclass
class Site:
    server: Server

    def __post_init__(self):
        self.key_file = ensure_key(self.server.setup)
        self.cipher = Cipher(self.key_file.read_bytes())

    def move_key_into(self, connection, key_file=None):
        connection.execute("SET pagecrypt_columns.key_holder = ''")
        connection.execute(
            "SELECT set_config('pagecrypt_columns.key_file', %s, false)", [str(key_file or self.key_file)]
        )

    def fill(self, connection, table, kind, values):
        """Rows of (position, value)."""
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for position, value in enumerate(values):
                copy.write_row((position, self.cipher.seal(kind, value)))


def crossings(connection):
    return connection.execute("SELECT crossings FROM pagecrypt_column_counters()").fetchone()[0]


def crossings_of(connection, statement, values=None):
    before = crossings(connection)
    connection.execute(statement, values)
    return crossings(connection) - before
