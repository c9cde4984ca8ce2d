-- TPC-C's consistency conditions (clause 3.3.2) on each district's orders: the number of each, and whether it holds in
-- the given warehouses. These also apply to HammerDB's tables.
WITH districts AS (
    SELECT * FROM district,
    LATERAL (
        SELECT max(o_id) AS last_order, sum(o_ol_cnt) AS lines_ordered
        FROM orders WHERE o_w_id = d_w_id AND o_d_id = d_id
    ) placed,
    LATERAL (
        SELECT min(no_o_id) AS first_new, max(no_o_id) AS last_new, count(*) AS new_orders
        FROM new_order WHERE no_w_id = d_w_id AND no_d_id = d_id
    ) waiting,
    LATERAL (SELECT count(*) AS lines FROM order_line WHERE ol_w_id = d_w_id AND ol_d_id = d_id) stored
    WHERE d_w_id = ANY (%(warehouses)s)
)
SELECT 2, every((d_next_o_id - 1 = ALL (ARRAY[last_order, coalesce(last_new, last_order)])) IS TRUE) FROM districts
UNION ALL SELECT 3, every(new_orders = coalesce(last_new - first_new + 1, 0)) FROM districts
UNION ALL SELECT 4, every((lines_ordered = lines) IS TRUE) FROM districts;
