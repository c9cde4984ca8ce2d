-- The tables of TPC-C's clause 1.3, and the random values of its clauses 2.1.6 and 4.3.2.
CREATE TABLE warehouse (
    w_id int, w_ytd numeric(16, 2), w_tax numeric(4, 4), w_name varchar(10),
    w_street_1 varchar(20), w_street_2 varchar(20), w_city varchar(20), w_state char(2), w_zip char(9)
);

CREATE TABLE district (
    d_w_id int, d_id int, d_next_o_id int, d_ytd numeric(16, 2), d_tax numeric(4, 4), d_name varchar(10),
    d_street_1 varchar(20), d_street_2 varchar(20), d_city varchar(20), d_state char(2), d_zip char(9)
);

CREATE TABLE customer (
    c_w_id int, c_d_id int, c_id int, c_payment_cnt int, c_since timestamp, c_delivery_cnt int,
    c_balance numeric(16, 2), c_ytd_payment numeric(16, 2), c_credit_lim numeric(12, 2), c_discount numeric(4, 4),
    c_credit char(2), c_first varchar(16), c_middle char(2), c_last varchar(16),
    c_street_1 varchar(20), c_street_2 varchar(20), c_city varchar(20), c_state char(2), c_zip char(9),
    c_phone char(16), c_data varchar(500)
);

CREATE TABLE history (
    h_date timestamp, h_w_id int, h_d_id int, h_c_w_id int, h_c_d_id int, h_c_id int,
    h_amount numeric(6, 2), h_data varchar(24)
);

CREATE TABLE orders (
    o_w_id int, o_d_id int, o_id int, o_c_id int, o_entry_d timestamp,
    o_carrier_id int, o_ol_cnt int, o_all_local boolean
);

CREATE TABLE new_order (no_w_id int, no_d_id int, no_o_id int);

CREATE TABLE order_line (
    ol_w_id int, ol_d_id int, ol_o_id int, ol_number int, ol_i_id int, ol_supply_w_id int, ol_delivery_d timestamp,
    ol_quantity smallint, ol_amount numeric(6, 2), ol_dist_info char(24)
);

CREATE TABLE item (i_id int, i_im_id int, i_price numeric(5, 2), i_name varchar(24), i_data varchar(50));

CREATE TABLE stock (
    s_w_id int, s_i_id int, s_quantity int, s_ytd int, s_order_cnt int, s_remote_cnt int,
    s_dist_01 char(24), s_dist_02 char(24), s_dist_03 char(24), s_dist_04 char(24), s_dist_05 char(24),
    s_dist_06 char(24), s_dist_07 char(24), s_dist_08 char(24), s_dist_09 char(24), s_dist_10 char(24),
    s_data varchar(50)
);

-- Each is one expression, so that the planner inlines it.
CREATE FUNCTION uniform(low int, high int) RETURNS int LANGUAGE sql AS $$
    SELECT low + floor(random() * (high - low + 1))::int
$$;

CREATE FUNCTION nurand(a int, c int, low int, high int) RETURNS int LANGUAGE sql AS $$
    SELECT ((uniform(0, a) | uniform(low, high)) + c) % (high - low + 1) + low
$$;

CREATE FUNCTION syllable(digit int) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT ('{BAR,OUGHT,ABLE,PRI,PRES,ESE,ANTI,CALLY,ATION,EING}'::text[])[digit + 1]
$$;

CREATE FUNCTION last_name(number int) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN syllable(number / 100) || syllable(number / 10 % 10) || syllable(number % 10);
END
$$;
