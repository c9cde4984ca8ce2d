/* Comparison and addition. A value names its own kind, so one function serves every type. */
#include "crossing.h"
#include "page_search.h"

static int compare(FunctionCallInfo fcinfo) {
    int order = 0;
    if (page_search_compare(fcinfo, &order)) {
        return order;
    }
    return request_send(request_of_pair(COLUMN_COMPARE, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)))
        .order;
}

static Datum add(FunctionCallInfo fcinfo, enum column_kind kind) {
    return request_total(request_of_pair(COLUMN_ADD, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)), kind);
}

PG_FUNCTION_INFO_V1(enc_cmp);
Datum enc_cmp(PG_FUNCTION_ARGS) {
    PG_RETURN_INT32(compare(fcinfo));
}

PG_FUNCTION_INFO_V1(enc_lt);
Datum enc_lt(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) < 0);
}

PG_FUNCTION_INFO_V1(enc_le);
Datum enc_le(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) <= 0);
}

PG_FUNCTION_INFO_V1(enc_eq);
Datum enc_eq(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) == 0);
}

PG_FUNCTION_INFO_V1(enc_ne);
Datum enc_ne(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) != 0);
}

PG_FUNCTION_INFO_V1(enc_ge);
Datum enc_ge(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) >= 0);
}

PG_FUNCTION_INFO_V1(enc_gt);
Datum enc_gt(PG_FUNCTION_ARGS) {
    PG_RETURN_BOOL(compare(fcinfo) > 0);
}

PG_FUNCTION_INFO_V1(enc_int4_add);
Datum enc_int4_add(PG_FUNCTION_ARGS) {
    return add(fcinfo, COLUMN_INT4);
}

PG_FUNCTION_INFO_V1(enc_int8_add);
Datum enc_int8_add(PG_FUNCTION_ARGS) {
    return add(fcinfo, COLUMN_INT8);
}
