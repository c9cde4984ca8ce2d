/* SUM gathers its terms into one request. A full batch is replaced by its encrypted subtotal. */
#include "crossing.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "sum.h"

enum { DEFAULT_BATCH_SIZE = 256, MAX_BATCH_SIZE = 65536 };

static int batch_size = DEFAULT_BATCH_SIZE;

struct running_sum {
    StringInfoData request;
    int batched_terms;
};

void sum_define_settings(void) {
    DefineCustomIntVariable(
        "pagecrypt_columns.sum_batch_size", "Terms that SUM adds in one crossing.", NULL,
        &batch_size, DEFAULT_BATCH_SIZE, 1, MAX_BATCH_SIZE, PGC_USERSET, 0, NULL, NULL, NULL);
}

static struct running_sum *start_sum(FunctionCallInfo fcinfo) {
    MemoryContext aggregate_context = NULL;
    if (!AggCheckCallContext(fcinfo, &aggregate_context)) {
        elog(ERROR, "enc_sum_step called outside an aggregate");
    }
    MemoryContext caller = MemoryContextSwitchTo(aggregate_context);
    struct running_sum *sum = palloc0(sizeof *sum);
    initStringInfo(&sum->request);
    MemoryContextSwitchTo(caller);
    request_begin(&sum->request, COLUMN_ADD);
    return sum;
}

PG_FUNCTION_INFO_V1(enc_sum_step);
Datum enc_sum_step(PG_FUNCTION_ARGS) {
    if (PG_ARGISNULL(1)) {
        fcinfo->isnull = PG_ARGISNULL(0);
        return PG_GETARG_DATUM(0);
    }
    struct running_sum *sum =
        PG_ARGISNULL(0) ? start_sum(fcinfo) : (struct running_sum *)PG_GETARG_POINTER(0);
    if (sum->batched_terms >= batch_size) {
        const Datum subtotal = request_total(&sum->request, COLUMN_SUBTOTAL);
        request_begin(&sum->request, COLUMN_ADD);
        request_append_datum(&sum->request, subtotal);
        sum->batched_terms = 0;
    }
    request_append_datum(&sum->request, PG_GETARG_DATUM(1));
    sum->batched_terms++;
    PG_RETURN_POINTER(sum);
}

/* Keeps the terms, because a window goes on adding to them. */
PG_FUNCTION_INFO_V1(enc_sum_final);
Datum enc_sum_final(PG_FUNCTION_ARGS) {
    return request_total(&((struct running_sum *)PG_GETARG_POINTER(0))->request, COLUMN_INT8);
}
