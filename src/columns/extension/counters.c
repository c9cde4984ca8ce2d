#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "counters.h"

/* In the order of pagecrypt_column_counters' columns. */
enum counter { CROSSINGS, CROSSING_NANOSECONDS, CIPHER_NANOSECONDS, COUNTER_COUNT };

static uint64_t unpublished[COUNTER_COUNT];
static pg_atomic_uint64 *shared;

/* These few bytes come from the slack that PostgreSQL leaves in shared memory, so the library needs
 * no preloading. */
static void attach(void) {
    if (shared) {
        return;
    }
    bool found = false;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = ShmemInitStruct("pagecrypt_columns counters", COUNTER_COUNT * sizeof *shared, &found);
    for (int counter = 0; !found && counter < COUNTER_COUNT; counter++) {
        pg_atomic_init_u64(&shared[counter], 0);
    }
    LWLockRelease(AddinShmemInitLock);
}

void counters_add_crossing(uint64_t nanoseconds) {
    attach();
    unpublished[CROSSINGS]++;
    unpublished[CROSSING_NANOSECONDS] += nanoseconds;
}

void counters_add_cipher(uint64_t nanoseconds) {
    attach();
    unpublished[CIPHER_NANOSECONDS] += nanoseconds;
}

void counters_publish(void) {
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        if (unpublished[counter] > 0) {
            pg_atomic_fetch_add_u64(&shared[counter], (int64)unpublished[counter]);
            unpublished[counter] = 0;
        }
    }
}

static Datum seconds_of(enum counter counter) {
    return Float8GetDatum((double)pg_atomic_read_u64(&shared[counter]) / 1e9);
}

PG_FUNCTION_INFO_V1(pagecrypt_column_counters);
Datum pagecrypt_column_counters(PG_FUNCTION_ARGS) {
    TupleDesc description = NULL;
    if (get_call_result_type(fcinfo, NULL, &description) != TYPEFUNC_COMPOSITE ||
        description->natts != COUNTER_COUNT) {
        elog(ERROR, "pagecrypt_column_counters must be declared with %d output parameters",
             COUNTER_COUNT);
    }
    attach();
    counters_publish();
    Datum values[] = {Int64GetDatum((int64)pg_atomic_read_u64(&shared[CROSSINGS])),
                      seconds_of(CROSSING_NANOSECONDS), seconds_of(CIPHER_NANOSECONDS)};
    bool nulls[COUNTER_COUNT] = {false};
    PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(description, values, nulls)));
}
