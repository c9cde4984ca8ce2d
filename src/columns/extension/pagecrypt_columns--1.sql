-- Run by CREATE EXTENSION, or as a plain script once the placeholder for the module's path has been replaced.

CREATE FUNCTION pagecrypt_column_counters(OUT crossings int8, OUT crossing_seconds float8, OUT cipher_seconds float8)
    AS 'MODULE_PATHNAME' LANGUAGE c PARALLEL RESTRICTED;

CREATE FUNCTION enc_analyze(internal) RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL SAFE;

CREATE FUNCTION enc_index_options(internal) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;

DO $pagecrypt_columns$
DECLARE
    library CONSTANT text := 'MODULE_PATHNAME';
    type_name text;
    comparison record;
BEGIN
    SET LOCAL client_min_messages = warning; -- A type's first functions each draw a notice that it is only a shell.

    FOREACH type_name IN ARRAY ARRAY['enc_int4', 'enc_int8', 'enc_text'] LOOP
        -- Ciphertext does not compress, hence the external storage.
        EXECUTE format($$
            CREATE TYPE %1$s;
            CREATE FUNCTION %1$s_in(cstring) RETURNS %1$s AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
            CREATE FUNCTION %1$s_recv(internal) RETURNS %1$s AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
            CREATE FUNCTION enc_out(%1$s) RETURNS cstring AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
            CREATE FUNCTION enc_send(%1$s) RETURNS bytea AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
            CREATE TYPE %1$s (
                INPUT = %1$s_in, OUTPUT = enc_out, RECEIVE = %1$s_recv, SEND = enc_send, ANALYZE = enc_analyze,
                INTERNALLENGTH = VARIABLE, STORAGE = external);
            CREATE FUNCTION enc_cmp(%1$s, %1$s) RETURNS int4
                AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
        $$, type_name, library);

        FOR comparison IN SELECT * FROM (VALUES
            ('enc_lt', '<',  '>',  '>=', 'scalarlt'),
            ('enc_le', '<=', '>=', '>',  'scalarle'),
            ('enc_eq', '=',  '=',  '<>', 'eq'),
            ('enc_ne', '<>', '<>', '=',  'neq'),
            ('enc_ge', '>=', '<=', '<',  'scalarge'),
            ('enc_gt', '>',  '<',  '<=', 'scalargt')
        ) AS comparisons (function_name, symbol, commutator, negator, estimator) LOOP
            EXECUTE format($$
                CREATE FUNCTION %3$s(%1$s, %1$s) RETURNS bool
                    AS %2$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
                CREATE OPERATOR %4$s (
                    LEFTARG = %1$s, RIGHTARG = %1$s, FUNCTION = %3$s, COMMUTATOR = %5$s, NEGATOR = %6$s,
                    RESTRICT = %7$ssel, JOIN = %7$sjoinsel, MERGES = %8$L);
            $$, type_name, library, comparison.function_name, comparison.symbol, comparison.commutator,
                comparison.negator, comparison.estimator, (comparison.symbol = '=')::text);
        END LOOP;

        -- Equal values have different images, so there is no equalimage function and no deduplication.
        EXECUTE format($$
            CREATE OPERATOR CLASS %1$s_ops DEFAULT FOR TYPE %1$s USING btree AS
                OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
                FUNCTION 1 enc_cmp(%1$s, %1$s), FUNCTION 5 enc_index_options(internal);
        $$, type_name);
    END LOOP;

    -- Results are encrypted afresh each time, so these functions are not immutable.
    CREATE FUNCTION enc_sum_final(internal) RETURNS enc_int8
        AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100;

    FOREACH type_name IN ARRAY ARRAY['enc_int4', 'enc_int8'] LOOP
        EXECUTE format($$
            CREATE FUNCTION %1$s_add(%1$s, %1$s) RETURNS %1$s AS %2$L LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100;
            CREATE OPERATOR + (LEFTARG = %1$s, RIGHTARG = %1$s, FUNCTION = %1$s_add, COMMUTATOR = +);
            CREATE FUNCTION enc_sum_step(internal, %1$s) RETURNS internal AS %2$L LANGUAGE c STABLE PARALLEL SAFE;
            CREATE AGGREGATE sum(%1$s) (
                SFUNC = enc_sum_step, STYPE = internal, FINALFUNC = enc_sum_final, PARALLEL = SAFE);
        $$, type_name, library);
    END LOOP;
END
$pagecrypt_columns$;
