-- The initial rows of TPC-C's clause 4.3.3.1, made inside the server. The same warehouse always gets the same rows.

-- Immutable, so it is computed when a statement is planned. Bytes, because cutting text costs time by the offset.
CREATE FUNCTION letter_pool() RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT translate(string_agg(encode(sha256(int4send(n)), 'base64'), ''), '+/=', '')::bytea
    FROM generate_series(1, 500) n
$$;

CREATE FUNCTION letters(shortest int, longest int) RETURNS text LANGUAGE sql AS $$
    SELECT encode(substr(letter_pool(), uniform(1, 20000), uniform(shortest, longest)), 'escape')
$$;

CREATE FUNCTION digits(count int) RETURNS text LANGUAGE sql AS $$
    SELECT lpad(floor(random() * 10::float8 ^ count)::bigint::text, count, '0')
$$;

CREATE FUNCTION item_data() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN random() < 0.1 THEN letters(9, 21) || 'ORIGINAL' || letters(9, 21) ELSE letters(26, 50) END
$$;

CREATE PROCEDURE populate_warehouse(w int) LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    PERFORM setseed(1.0 / w);

    INSERT INTO warehouse
    VALUES (w, 300000, uniform(0, 2000) * 0.0001, letters(6, 10),
            letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2), digits(4) || '11111');

    INSERT INTO district
    SELECT w, d, 3001, 30000, uniform(0, 2000) * 0.0001, letters(6, 10),
           letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2), digits(4) || '11111'
    FROM generate_series(1, 10) d;

    INSERT INTO stock
    SELECT w, i, uniform(10, 100), 0, 0, 0,
           letters(24, 24), letters(24, 24), letters(24, 24), letters(24, 24), letters(24, 24),
           letters(24, 24), letters(24, 24), letters(24, 24), letters(24, 24), letters(24, 24), item_data()
    FROM generate_series(1, 100000) i;

    INSERT INTO customer
    SELECT w, d, c, 1, localtimestamp, 0, -10, 10, 50000, uniform(0, 5000) * 0.0001,
           CASE WHEN random() < 0.1 THEN 'BC' ELSE 'GC' END, letters(8, 16), 'OE',
           last_name(CASE WHEN c <= 1000 THEN c - 1 ELSE nurand(255, 157, 0, 999) END),
           letters(10, 20), letters(10, 20), letters(10, 20), letters(2, 2), digits(4) || '11111',
           digits(8) || digits(8), letters(300, 500)
    FROM generate_series(1, 10) d, generate_series(1, 3000) c;

    INSERT INTO history
    SELECT localtimestamp, w, d, w, d, c, 10, letters(12, 24)
    FROM generate_series(1, 10) d, generate_series(1, 3000) c;

    WITH shuffled AS (
        SELECT d, c, row_number() OVER (PARTITION BY d ORDER BY random()) AS o
        FROM generate_series(1, 10) d, generate_series(1, 3000) c
    ), placed AS (
        INSERT INTO orders
        SELECT w, d, o, c, localtimestamp, CASE WHEN o <= 2100 THEN uniform(1, 10) END, uniform(5, 15), true
        FROM shuffled
        RETURNING *
    )
    INSERT INTO order_line
    SELECT w, o_d_id, o_id, line, uniform(1, 100000), w, CASE WHEN o_id <= 2100 THEN o_entry_d END, 5,
           CASE WHEN o_id <= 2100 THEN 0 ELSE uniform(1, 999999) * 0.01 END, letters(24, 24)
    FROM placed, generate_series(1, o_ol_cnt) line;

    INSERT INTO new_order SELECT w, d, o FROM generate_series(1, 10) d, generate_series(2101, 3000) o;
END
$$;

SELECT setseed(0);

INSERT INTO item
SELECT i, uniform(1, 10000), uniform(100, 10000) * 0.01, letters(14, 24), item_data()
FROM generate_series(1, 100000) i;
