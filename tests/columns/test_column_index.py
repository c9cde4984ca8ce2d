"""The accelerated index: few crossings, and the answers of a plain B-tree, whatever else goes on."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from column_site import Site, configured, crossings_of, served
from psycopg import errors

from pagecrypt.postgres.cluster import started
from pagecrypt.variants.columns import Columns

ACCELERATED = "enc_int4_ops (accelerated = true)"
BY_INDEX = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"


def build(site, connection, values, *index_statements):
    """Table t, with its indexes sorted in the backend, which is quicker."""
    connection.execute("CREATE TABLE t (n int, v enc_int4)")
    site.fill(connection, "t", "int4", values)
    site.move_key_into(connection)
    for statement in (*index_statements, "RESET pagecrypt_columns.key_holder", BY_INDEX):
        connection.execute(statement)


def values_between(site, connection, low, high):
    bounds = [site.cipher.seal("int4", low), site.cipher.seal("int4", high)]
    rows = connection.execute("SELECT v FROM t WHERE v BETWEEN %s AND %s ORDER BY v", bounds)
    return [value for (value,) in site.cipher.open_rows(rows)]


def assert_sound(site, connection, index):
    """PostgreSQL's own checker, comparing key by key: every row is indexed, in order, and found from the root."""
    connection.execute("CREATE EXTENSION IF NOT EXISTS amcheck SCHEMA public")
    site.move_key_into(connection)
    connection.execute("SELECT bt_index_parent_check(%s::regclass, true, true)", [index])
    connection.execute("RESET pagecrypt_columns.key_holder")


def test_look_ups_cross_once_a_page_instead_of_once_a_comparison(site, connection):
    probe, high = site.cipher.seal("int4", 2345), site.cipher.seal("int4", 2444)
    counts = {}
    for operator_class in ("", ACCELERATED):
        connection.execute("DROP TABLE IF EXISTS t")
        build(site, connection, range(5000), f"CREATE INDEX ON t (v {operator_class})")
        counts[bool(operator_class)] = [
            crossings_of(connection, "SELECT n FROM t WHERE v = %s", [probe]),
            crossings_of(connection, "SELECT sum(v) FROM t WHERE v BETWEEN %s AND %s", [probe, high]),
            crossings_of(connection, "INSERT INTO t VALUES (0, %s)", [site.cipher.seal("int4", 999)]),
        ]
    # A binary search of 5000 keys takes 12 comparisons, and each of 100 rows is checked against a bound.
    assert all(count >= least for count, least in zip(counts[False], [12, 112, 12], strict=True)), counts
    # The tree has two levels. The range may span two leaves, and has two bounds and a sum.
    assert all(0 < count <= most for count, most in zip(counts[True], [2, 6, 2], strict=True)), counts


def test_a_scan_without_a_lower_bound_is_accelerated_in_a_new_session(site, connection):
    build(site, connection, range(1000), f"CREATE INDEX ON t (v {ACCELERATED})")
    with site.server.connect(options=connection.info.get_parameters()["options"]) as fresh:
        fresh.execute(BY_INDEX)
        assert 0 < crossings_of(fresh, "SELECT n FROM t WHERE v < %s", [site.cipher.seal("int4", 100)]) <= 2


@pytest.mark.parametrize(
    "columns", ["v {0}", "v {0} DESC", "v {0} NULLS FIRST, n", "v {0}, v {0} DESC", "(n % 3), v {0}"]
)
def test_any_shape_of_index_finds_duplicates_that_span_pages(site, connection, columns):
    generator = random.Random(columns)
    values = [generator.choice([None, 7, generator.randrange(300)]) for _ in range(1500)]
    build(site, connection, [], f"CREATE INDEX i ON t ({columns.format(ACCELERATED)})")
    site.fill(connection, "t", "int4", values)
    for low, width in [(7, 0), (-5, 4), (299, 50), *((generator.randrange(300), n) for n in (0, 1, 10, 100))]:
        expected = sorted(value for value in values if value is not None and low <= value <= low + width)
        assert values_between(site, connection, low, low + width) == expected
    assert_sound(site, connection, "i")


def test_a_unique_index_knows_a_value_under_another_nonce(site, connection):
    build(site, connection, range(1000), f"CREATE UNIQUE INDEX ON t (v {ACCELERATED})")
    for value in (0, 500, 999):
        with pytest.raises(errors.UniqueViolation):
            site.fill(connection, "t", "int4", [value])


def test_a_kept_answer_is_not_used_for_a_page_that_has_changed(site, connection):
    build(site, connection, range(0, 200, 2), f"CREATE INDEX ON t (v {ACCELERATED})")
    bounds = [site.cipher.seal("int4", 50), site.cipher.seal("int4", 150)]
    count = "SELECT count(*) FROM t WHERE v BETWEEN %s AND %s"
    with connection.transaction():
        assert connection.execute(count, bounds).fetchone() == (51,)
        with site.server.connect(options=connection.info.get_parameters()["options"]) as writer:
            site.fill(writer, "t", "int4", range(1, 200, 2))
        assert connection.execute(count, bounds).fetchone() == (101,)


def test_concurrent_writers_each_read_their_own_rows(site, connection):
    writers, span = 4, 400
    build(site, connection, [], f"CREATE INDEX i ON t (v {ACCELERATED})")

    def write(number):
        """Values are interleaved, so that all writers work on the same pages."""
        generator, own = random.Random(number), set()
        with site.server.connect(options=connection.info.get_parameters()["options"]) as session:
            session.execute(BY_INDEX)
            for step in range(500):
                value = generator.randrange(span) * writers + number
                change = "DELETE FROM t WHERE v = %s" if value in own else "INSERT INTO t VALUES (0, %s)"
                assert session.execute(change, [site.cipher.seal("int4", value)]).rowcount == 1
                own ^= {value}
                if step % 10 == 0:
                    found = [v for v in values_between(site, session, value, value + 200) if v % writers == number]
                    assert found == sorted(v for v in own if value <= v <= value + 200)
                if step % 150 == 0:
                    session.execute("VACUUM t")
        return own

    with ThreadPoolExecutor(writers) as pool:
        expected = sorted(set().union(*pool.map(write, range(writers))))
    assert values_between(site, connection, 0, writers * span) == expected
    assert_sound(site, connection, "i")


def test_committed_rows_are_found_after_a_crash(installation):
    values = random.Random(1).sample(range(10**6), 3000)
    with configured(installation, Columns()) as setup:
        with served(setup) as server:
            site, connection = Site(server), server.connect()
            build(site, connection, [], f"CREATE INDEX i ON t (v {ACCELERATED})", "CHECKPOINT")
            site.fill(connection, "t", "int4", values[:2000])
            connection.execute("BEGIN")
            site.fill(connection, "t", "int4", values[2000:])
            os.kill(server.pid, signal.SIGKILL)
        connection.close()
        with started(setup, server.data_dir, discard=True) as server, server.connect() as connection:
            assert "redo starts" in server.log_file.read_text()
            connection.execute(BY_INDEX)
            assert values_between(site, connection, 0, 10**6) == sorted(values[:2000])
            assert_sound(site, connection, "i")
