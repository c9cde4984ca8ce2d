-- TPC-C's consistency conditions (clause 3.3.2) on money, and on orders one by one: the number of each, and whether
-- it holds in the given warehouses.
WITH districts AS (
    SELECT d_w_id AS w, d_id AS d, d_ytd FROM district WHERE d_w_id = ANY (%(warehouses)s)
), payments AS (
    SELECT h_w_id, h_d_id, h_c_w_id, h_c_d_id, h_c_id, h_amount FROM history
    WHERE h_w_id = ANY (%(warehouses)s) OR h_c_w_id = ANY (%(warehouses)s)
), takings AS (
    SELECT w, d, d_ytd, taken FROM districts
    LEFT JOIN (SELECT h_w_id AS w, h_d_id AS d, sum(h_amount) AS taken FROM payments GROUP BY 1, 2) h USING (w, d)
), warehouses AS (
    SELECT w_ytd, sum(d_ytd) AS districts_ytd, sum(taken) AS taken
    FROM warehouse LEFT JOIN takings ON w = w_id WHERE w_id = ANY (%(warehouses)s) GROUP BY w_id, w_ytd
), each_order AS (
    SELECT * FROM (
        SELECT o_w_id AS w, o_d_id AS d, o_id AS o, o_c_id AS c, o_carrier_id IS NULL AS has_no_carrier, o_ol_cnt
        FROM orders WHERE o_w_id = ANY (%(warehouses)s)
    ) placed FULL JOIN (
        SELECT no_w_id AS w, no_d_id AS d, no_o_id AS o, true AS is_new
        FROM new_order WHERE no_w_id = ANY (%(warehouses)s)
    ) waiting USING (w, d, o) FULL JOIN (
        SELECT ol_w_id AS w, ol_d_id AS d, ol_o_id AS o, count(*) AS lines, count(ol_delivery_d) AS lines_delivered,
               sum(ol_amount) FILTER (WHERE ol_delivery_d IS NOT NULL) AS delivered
        FROM order_line WHERE ol_w_id = ANY (%(warehouses)s) GROUP BY 1, 2, 3
    ) lines USING (w, d, o)
), customers AS (
    SELECT w, d, c_balance, c_ytd_payment, c_delivery_cnt, paid, coalesce(delivered, 0) AS delivered, not_new
    FROM (
        SELECT c_w_id AS w, c_d_id AS d, c_id AS c, c_balance, c_ytd_payment, c_delivery_cnt
        FROM customer WHERE c_w_id = ANY (%(warehouses)s)
    ) buyers LEFT JOIN (
        SELECT h_c_w_id AS w, h_c_d_id AS d, h_c_id AS c, sum(h_amount) AS paid FROM payments GROUP BY 1, 2, 3
    ) paying USING (w, d, c) LEFT JOIN (
        SELECT w, d, c, sum(delivered) AS delivered, count(*) - count(is_new) AS not_new
        FROM each_order GROUP BY 1, 2, 3
    ) ordering USING (w, d, c)
)
SELECT 1, every((w_ytd = districts_ytd) IS TRUE) FROM warehouses
UNION ALL SELECT 5, every((has_no_carrier = (is_new IS TRUE)) IS TRUE) FROM each_order
UNION ALL SELECT 6, every((o_ol_cnt = lines) IS TRUE) FROM each_order
UNION ALL SELECT 7, every((lines_delivered = CASE WHEN has_no_carrier THEN 0 ELSE lines END) IS TRUE) FROM each_order
UNION ALL SELECT 8, every((w_ytd = taken) IS TRUE) FROM warehouses
UNION ALL SELECT 9, every((d_ytd = taken) IS TRUE) FROM takings
UNION ALL SELECT 10, every((c_balance = delivered - paid) IS TRUE) FROM customers
-- As the specification words it, this one holds only until the first delivery, so deliveries are allowed for.
UNION ALL SELECT 11, every(holds IS TRUE) FROM (
    SELECT sum(not_new) - sum(c_delivery_cnt) = 2100 AS holds FROM customers GROUP BY w, d
) by_district
UNION ALL SELECT 12, every((c_balance + c_ytd_payment = delivered) IS TRUE) FROM customers;
