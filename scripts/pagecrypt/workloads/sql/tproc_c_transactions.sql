-- The five transactions of TPC-C's clauses 2.4 to 2.8. The INOUT parameters are what the terminal would show.
-- Rows are locked in one order (warehouse, district, stock; or district by district), so no two deadlock.

-- `name_number` chooses the middle one of the customers with that last name. If it is negative, `c` is the answer.
CREATE FUNCTION choose_customer(w int, d int, c int, name_number int) RETURNS int LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text;
    namesakes int[];
BEGIN
    IF name_number < 0 THEN
        RETURN c;
    END IF;
    name := last_name(name_number);
    namesakes := ARRAY(SELECT c_id FROM customer WHERE c_w_id = w AND c_d_id = d AND c_last = name ORDER BY c_first);
    RETURN namesakes[(cardinality(namesakes) + 1) / 2];
END
$$;

CREATE FUNCTION other_warehouse(w int, warehouses int) RETURNS int LANGUAGE sql AS $$
    SELECT (w - 1 + uniform(1, greatest(warehouses - 1, 1))) % warehouses + 1
$$;

-- If `mistyped` is 1, the last item does not exist, and the order is rolled back when it gets there.
CREATE PROCEDURE new_order(
    warehouses int, w int, d int, c int, line_count int, mistyped int,
    INOUT order_id int DEFAULT NULL, INOUT total numeric DEFAULT NULL, INOUT brands text DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    items int[];
    suppliers int[];
    warehouse_tax numeric;
    district_tax numeric;
    buyer record;
    line record;
    article record;
    stocked record;
    quantity int;
BEGIN
    FOR n IN 1..line_count LOOP
        items[n] := CASE WHEN n = line_count AND mistyped = 1 THEN 100001 ELSE nurand(8191, 7911, 1, 100000) END;
        suppliers[n] := CASE WHEN random() < 0.01 THEN other_warehouse(w, warehouses) ELSE w END;
    END LOOP;

    SELECT w_tax INTO STRICT warehouse_tax FROM warehouse WHERE w_id = w;
    UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = w AND d_id = d
    RETURNING d_next_o_id - 1, d_tax INTO STRICT order_id, district_tax;
    SELECT c_discount, c_last, c_credit INTO STRICT buyer FROM customer WHERE c_w_id = w AND c_d_id = d AND c_id = c;
    INSERT INTO orders VALUES (w, d, order_id, c, localtimestamp, NULL, line_count, w = ALL (suppliers));
    INSERT INTO new_order VALUES (w, d, order_id);

    total := 0;
    brands := '';
    FOR line IN
        SELECT * FROM unnest(items, suppliers) WITH ORDINALITY AS asked (item, supplier, number) ORDER BY item, supplier
    LOOP
        SELECT i_price, i_name, i_data INTO article FROM item WHERE i_id = line.item;
        IF NOT FOUND THEN
            total := NULL;
            EXIT;
        END IF;
        quantity := uniform(1, 10);
        UPDATE stock
        SET s_quantity = s_quantity - quantity + CASE WHEN s_quantity - quantity < 10 THEN 91 ELSE 0 END,
            s_ytd = s_ytd + quantity,
            s_order_cnt = s_order_cnt + 1,
            s_remote_cnt = s_remote_cnt + (line.supplier <> w)::int
        WHERE s_w_id = line.supplier AND s_i_id = line.item
        RETURNING s_data, (ARRAY[s_dist_01, s_dist_02, s_dist_03, s_dist_04, s_dist_05,
                                 s_dist_06, s_dist_07, s_dist_08, s_dist_09, s_dist_10])[d] AS district_info
        INTO STRICT stocked;
        INSERT INTO order_line
        VALUES (w, d, order_id, line.number, line.item, line.supplier, NULL,
                quantity, quantity * article.i_price, stocked.district_info);
        total := total + quantity * article.i_price;
        brands := brands ||
            CASE WHEN article.i_data LIKE '%ORIGINAL%' AND stocked.s_data LIKE '%ORIGINAL%' THEN 'B' ELSE 'G' END;
    END LOOP;

    IF total IS NULL THEN
        ROLLBACK;
    END IF;
    total := round(total * (1 - buyer.c_discount) * (1 + warehouse_tax + district_tax), 2);
END
$$;

-- If `remote` is 1, the customer belongs to another warehouse.
CREATE PROCEDURE payment(
    warehouses int, w int, d int, c int, name_number int, remote int, cents int, INOUT receipt text DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    amount numeric := cents * 0.01;
    home_w int := CASE WHEN remote = 1 THEN other_warehouse(w, warehouses) ELSE w END;
    home_d int := CASE WHEN remote = 1 THEN uniform(1, 10) ELSE d END;
    house record;
    area record;
    payer record;
BEGIN
    UPDATE warehouse SET w_ytd = w_ytd + amount WHERE w_id = w
    RETURNING w_name, w_street_1, w_street_2, w_city, w_state, w_zip INTO STRICT house;
    UPDATE district SET d_ytd = d_ytd + amount WHERE d_w_id = w AND d_id = d
    RETURNING d_name, d_street_1, d_street_2, d_city, d_state, d_zip INTO STRICT area;

    c := choose_customer(home_w, home_d, c, name_number);
    UPDATE customer
    SET c_balance = c_balance - amount,
        c_ytd_payment = c_ytd_payment + amount,
        c_payment_cnt = c_payment_cnt + 1,
        c_data = CASE WHEN c_credit = 'BC' THEN left(concat_ws(' ', c, home_d, home_w, d, w, amount, c_data), 500)
                      ELSE c_data END
    WHERE c_w_id = home_w AND c_d_id = home_d AND c_id = c
    RETURNING c_id, c_first, c_middle, c_last, c_street_1, c_street_2, c_city, c_state, c_zip, c_phone, c_since,
              c_credit, c_credit_lim, c_discount, c_balance, CASE WHEN c_credit = 'BC' THEN left(c_data, 200) END
    INTO STRICT payer;

    INSERT INTO history VALUES (localtimestamp, w, d, home_w, home_d, c, amount, house.w_name || '    ' || area.d_name);
    receipt := concat(house, area, payer);
END
$$;

-- Stable, so that the customer, the order and its lines come from one snapshot.
CREATE FUNCTION latest_order(w int, d int, c int) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    buyer record;
    latest record;
BEGIN
    SELECT c_balance, c_first, c_middle, c_last INTO STRICT buyer
    FROM customer WHERE c_w_id = w AND c_d_id = d AND c_id = c;
    SELECT o_id, o_entry_d, o_carrier_id INTO STRICT latest
    FROM orders WHERE o_w_id = w AND o_d_id = d AND o_c_id = c ORDER BY o_id DESC LIMIT 1;
    RETURN concat(buyer, latest, ARRAY(
        SELECT (ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d)
        FROM order_line WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = latest.o_id
    ));
END
$$;

CREATE PROCEDURE order_status(w int, d int, c int, name_number int, INOUT status text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    status := latest_order(w, d, choose_customer(w, d, c, name_number));
END
$$;

CREATE PROCEDURE delivery(w int, carrier int, INOUT delivered int[] DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    oldest int;
    c int;
    amount numeric;
BEGIN
    FOR d IN 1..10 LOOP
        SELECT no_o_id INTO oldest FROM new_order WHERE no_w_id = w AND no_d_id = d ORDER BY no_o_id LIMIT 1 FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM new_order WHERE no_w_id = w AND no_d_id = d AND no_o_id = oldest;
        UPDATE orders SET o_carrier_id = carrier WHERE o_w_id = w AND o_d_id = d AND o_id = oldest
        RETURNING o_c_id INTO STRICT c;
        WITH lines AS (
            UPDATE order_line SET ol_delivery_d = localtimestamp WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = oldest
            RETURNING ol_amount
        )
        SELECT sum(ol_amount) INTO amount FROM lines;
        UPDATE customer SET c_balance = c_balance + amount, c_delivery_cnt = c_delivery_cnt + 1
        WHERE c_w_id = w AND c_d_id = d AND c_id = c;
        delivered[d] := oldest;
    END LOOP;
END
$$;

CREATE PROCEDURE stock_level(w int, d int, threshold int, INOUT low_items int DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    next_order int;
BEGIN
    SELECT d_next_o_id INTO STRICT next_order FROM district WHERE d_w_id = w AND d_id = d;
    -- A subquery, because the plan of a join flips to a scan of the stock when the statistics change.
    SELECT count(DISTINCT ol_i_id) INTO low_items
    FROM order_line
    WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id BETWEEN next_order - 20 AND next_order - 1
      AND (SELECT s_quantity FROM stock WHERE s_w_id = w AND s_i_id = ol_i_id) < threshold;
END
$$;
