"""Encrypted types against PostgreSQL's own plain ones."""

import base64
import random
import shutil
import struct

import pytest
from column_site import Site, configured, crossings_of, served
from psycopg import errors

from pagecrypt.columns import extension
from pagecrypt.postgres.cluster import started
from pagecrypt.postgres.server import Server
from pagecrypt.variants.columns import Columns

EDGES = {
    "int4": [0, 1, -1, 255, 256, 2**31 - 1, -(2**31), None],
    "int8": [0, 1, -1, 2**31, -(2**32), 2**63 - 1, -(2**63), None],
    "text": ["", " ", "a", "a ", "ab", "B", "é", "e\u0301", "日本語", "🐘", "it's\\\t\n", "x" * 1500, None],
}


def draw(generator, kind):
    if generator.random() < 0.3:
        return generator.choice(EDGES[kind])
    return "".join(generator.choices("abé", k=3)) if kind == "text" else generator.randint(-20, 20)


def random_statement(generator, kind):
    """A statement on table {t}, with parameters of type {type}."""
    condition = generator.choice(
        [f"v {operator} %s::{{type}}" for operator in ("<", "<=", "=", "<>", ">=", ">")]
        + ["v BETWEEN %s::{type} AND %s::{type}", "v IN (%s::{type}, %s::{type}, %s::{type})", "v IS NULL"]
        + ["%s::{type} < v", "v IS NOT DISTINCT FROM %s::{type}"]
    )
    some = f"n %% 7 = {generator.randrange(7)}"
    statements = [
        f"INSERT INTO {{t}} SELECT {generator.randrange(10**6)} + g, %s::{{type}} FROM generate_series(1, 6) g",
        f"DELETE FROM {{t}} WHERE {some} AND {condition}",
        f"UPDATE {{t}} SET v = %s::{{type}} WHERE {some} AND {condition}",
        f"SELECT n, v FROM {{t}} WHERE {condition} ORDER BY v, n",
        f"SELECT v FROM {{t}} WHERE {condition} ORDER BY v DESC LIMIT 5",
        f"SELECT v, count(*) FROM {{t}} WHERE {condition} GROUP BY v ORDER BY v",
        f"SELECT count(*) FROM {{t}} a JOIN {{t}} b USING (v) WHERE a.{some}",
    ]
    if kind != "text":
        statements += [
            f"UPDATE {{t}} SET v = v + %s::{{type}} WHERE {some} AND {condition}",
            f"SELECT sum(v){{narrow}} FROM {{t}} WHERE {condition}",
            f"SELECT (sum(v) OVER (ORDER BY n, v)){{narrow}} FROM {{t}} WHERE {some} ORDER BY n, v",
        ]
    return generator.choice(statements)


def outcome(connection, statement, values):
    try:
        cursor = connection.execute(statement, values)
    except errors.NumericValueOutOfRange:
        return "overflow"
    return cursor.fetchall() if cursor.description else cursor.rowcount


@pytest.mark.parametrize("kind", ["int4", "int8", "text"])
@pytest.mark.parametrize(("key", "accelerated"), [("holder", True), ("holder", False), ("backend", False)])
def test_random_operations_answer_as_on_a_plain_table(site, connection, kind, key, accelerated):
    generator = random.Random(f"{kind} {key} {accelerated}")
    if key == "backend":
        site.move_key_into(connection)
    connection.execute(f"""
        CREATE TABLE plain (n int, v {kind}); CREATE TABLE sealed (n int, v enc_{kind});
        CREATE INDEX ON sealed (v enc_{kind}_ops (accelerated = {accelerated}));
        SET enable_seqscan = off; SET pagecrypt_columns.sum_batch_size = 7; SET jit = off""")
    first_values = [draw(generator, kind) for _ in range(60)]
    site.fill(connection, "sealed", kind, first_values)
    connection.cursor().executemany("INSERT INTO plain VALUES (%s, %s)", list(enumerate(first_values)))
    statements = [random_statement(generator, kind) for _ in range(200)]
    steps = [(text, [draw(generator, kind) for _ in range(text.count("%s"))]) for text in statements]
    if kind != "text":
        steps.insert(1, ("UPDATE {t} SET v = v + %s::{type}", [max(filter(None, EDGES[kind]))]))
    seen = []
    for statement, values in [*steps, ("SELECT n, v FROM {t} ORDER BY n, v", [])]:
        expected = outcome(connection, statement.format(t="plain", type=kind, narrow="::int8"), values)
        sealed_values = [site.cipher.seal(kind, value) for value in values]
        found = outcome(connection, statement.format(t="sealed", type=f"enc_{kind}", narrow=""), sealed_values)
        assert (site.cipher.open_rows(found) if isinstance(found, list) else found) == expected, (statement, values)
        seen.append(expected)
    assert kind == "text" or "overflow" in seen


@pytest.mark.parametrize(("kind", "limit"), [("int4", 2**31), ("int8", 2**63)])
def test_addition_overflows_exactly_at_the_limits(site, connection, kind, limit):
    def add(left, right):
        terms = [site.cipher.seal(kind, left), site.cipher.seal(kind, right)]
        return site.cipher.open(connection.execute(f"SELECT %s::enc_{kind} + %s", terms).fetchone()[0])

    assert (add(limit - 2, 1), add(-limit + 1, -1)) == (limit - 1, -limit)
    for left, right in [(limit - 1, 1), (-limit, -1)]:
        with pytest.raises(errors.NumericValueOutOfRange):
            add(left, right)


def test_sum_crosses_once_a_batch_and_survives_an_overflow_on_the_way(site, connection):
    connection.execute("CREATE TABLE t (n int, v enc_int8); SET pagecrypt_columns.sum_batch_size = 10")
    site.fill(connection, "t", "int8", [2**63 - 1] * 50 + [-(2**63)] * 50)
    assert site.cipher.open(connection.execute("SELECT sum(v) FROM t").fetchone()[0]) == -50
    assert crossings_of(connection, "SELECT sum(v) FROM t") == 10


def test_results_are_encrypted_afresh_each_time(site, connection):
    connection.execute("CREATE TABLE t (n int, v enc_int4)")
    site.fill(connection, "t", "int4", [21])
    results = [row[0] for row in connection.execute("SELECT v + v FROM t, generate_series(1, 100)")]
    assert len({base64.b64decode(result)[1:13] for result in results}) == 100
    assert {site.cipher.open(result) for result in results} == {42}


def test_long_texts_compare_by_their_last_byte(site, connection):
    connection.execute("CREATE TABLE t (n int, v enc_text)")
    site.fill(connection, "t", "text", ["x" * 2**20 + ending for ending in "cab"])
    assert connection.execute("SELECT n FROM t ORDER BY v").fetchall() == [(1,), (2,), (0,)]


def test_parallel_workers_reach_the_key_holder_and_are_counted(site, connection):
    connection.execute("CREATE TABLE t (n int, v enc_int4) WITH (parallel_workers = 2)")
    site.fill(connection, "t", "int4", range(1000))
    connection.execute("SET parallel_setup_cost = 0; SET parallel_leader_participation = off")
    query = f"SELECT count(*) FROM t WHERE v < '{site.cipher.seal('int4', 10)}'"
    assert "Gather" in str(connection.execute("EXPLAIN " + query).fetchall())
    assert connection.execute(query).fetchone() == (10,)
    assert crossings_of(connection, query) == 1000


def test_planning_needs_no_crossing_after_analyze(site, connection):
    connection.execute("CREATE TABLE t (n int, v enc_int4)")
    site.fill(connection, "t", "int4", [n % 20 for n in range(200)])
    connection.execute("ANALYZE t")
    probe = site.cipher.seal("int4", 3)
    assert crossings_of(connection, f"EXPLAIN SELECT n FROM t WHERE v = '{probe}' OR v < '{probe}'") == 0
    assert "rows=10 " in connection.execute(f"EXPLAIN SELECT n FROM t WHERE v = '{probe}'").fetchone()[0]


def test_a_delay_makes_crossings_of_calls_in_the_backend(site, connection):
    site.move_key_into(connection)
    pair = [site.cipher.seal("int4", 1), site.cipher.seal("int4", 2)]
    assert crossings_of(connection, "SELECT %s::enc_int4 < %s", pair) == 0
    connection.execute("SET pagecrypt_columns.crossing_delay_ns = 5000000")
    before = connection.execute("SELECT * FROM pagecrypt_column_counters()").fetchone()
    connection.execute("SELECT %s::enc_int4 < %s", pair)
    after = connection.execute("SELECT * FROM pagecrypt_column_counters()").fetchone()
    assert after[0] - before[0] == 1
    assert after[1] - before[1] > 0.0049  # A lower bound, which no load on the machine can break.
    assert after[2] > before[2]


def test_values_of_format_1_stay_readable(site, connection):
    key_file = site.key_file.with_name("sample.key")
    key_file.write_bytes(bytes(range(32)))
    site.move_key_into(connection, key_file)
    # Under the key 00 01 … 1f: -1 and 1; 255 and 2**40; the empty text and é.
    samples = {
        "enc_int4": ["EXMsIR3t4lvvm8ocBTIpQLtOi+EMTmEQfFHo+NV8viIG", "EUszV2BIaHShBaNh6suiYl5fPaJNaTOJSasgEVsOckS9"],
        "enc_int8": [
            "Enkzz+FglYH1l4YFKxQ4T/BpwCRwPtpnkBFTjuvoYxiCXKZe2Q==",
            "EilkucBKMPjPdnfncVppO+kzWj006V39UAcS2LscrDQAi+/3EA==",
        ],
        "enc_text": ["EzbOUdW3PsIOtB18rkY41Ro24gjym1jXkAxcAnY=", "Ez4eh87yBbFNzRl+Lm97RiCCZRdfuBEeYQMZQ/FdlQ=="],
    }
    for type_name, pair in samples.items():
        assert connection.execute(f"SELECT %s::{type_name} < %s", pair).fetchone() == (True,)


@pytest.mark.parametrize("kind", ["int4", "int8", "text"])
def test_binary_form_is_the_sealed_bytes(site, connection, kind):
    sealed = site.cipher.seal_bytes(kind, EDGES[kind][2])
    stream = b"PGCOPY\n\xff\r\n\0" + struct.pack("!iihi", 0, 0, 1, len(sealed)) + sealed + b"\xff\xff"
    connection.execute(f"CREATE TABLE t (v enc_{kind})")
    with connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
        copy.write(stream)
    with connection.cursor().copy("COPY t TO STDOUT (FORMAT binary)") as copy:
        assert b"".join(copy) == stream
    assert connection.execute("SELECT v FROM t").fetchone() == (base64.b64encode(sealed).decode(),)
    cut = stream[:21] + struct.pack("!i", 20) + sealed[:20] + b"\xff\xff"
    with (
        pytest.raises(errors.InvalidBinaryRepresentation),
        connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy,
    ):
        copy.write(cut)


def assert_survives_dump_and_restore(site):
    server = site.server
    with server.connect() as connection:
        connection.execute("CREATE TABLE kept (n int, v enc_text UNIQUE)")
        connection.execute("CREATE INDEX fast ON kept (v enc_text_ops (accelerated = true))")
        site.fill(connection, "kept", "text", EDGES["text"])
        connection.execute("CREATE DATABASE restored")
    dump = server.setup.folder / "dump"
    server.run("pg_dump", "--format=custom", "--file", dump)
    server.run("pg_restore", "--exit-on-error", "--dbname=restored", dump)
    restored = Server(server.setup, server.parameters | {"dbname": "restored"})
    texts = sorted((text for text in EDGES["text"] if text is not None), key=str.encode)
    assert site.cipher.open_rows(restored.execute("SELECT v FROM kept ORDER BY v")) == [(t,) for t in [*texts, None]]
    assert "accelerated" in restored.value("SELECT pg_get_indexdef('fast'::regclass)")


def test_dump_and_restore_keep_values_and_indexes(installation):
    with configured(installation, Columns()) as setup, served(setup) as server:
        assert_survives_dump_and_restore(Site(server))


def test_create_extension_works_from_a_folder_of_our_own(installation):
    if installation.major_version < 18:
        pytest.skip("extension_control_path is new in PostgreSQL 18")
    with configured(installation, Columns()) as setup:
        ignored = shutil.ignore_patterns("*.[ch]")
        shutil.copytree(extension.source_dir() / "extension", setup.folder / "extension", ignore=ignored)
        paths = {"extension_control_path": f"{setup.folder}:$system", "dynamic_library_path": f"{setup.folder}:$libdir"}
        with started(setup, setup.folder / "data", paths, discard=True) as server:
            server.execute("CREATE EXTENSION pagecrypt_columns")
            assert_survives_dump_and_restore(Site(server))
            server.execute("DROP EXTENSION pagecrypt_columns CASCADE")
            with pytest.raises(errors.UndefinedObject):
                server.execute("SELECT NULL::enc_int4")
