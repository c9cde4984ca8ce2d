#include "crossing.h"

#include "access/xact.h"
#include "utils/guc.h"

#include "counters.h"
#include "page_search.h"
#include "sum.h"

PG_MODULE_MAGIC;

/* No answer outlives its transaction, so what a transaction is charged does not depend on those
 * before it. */
static void on_transaction_event(XactEvent event, void *argument) {
    (void)event;
    (void)argument;
    counters_publish();
    page_search_forget();
}

PGDLLEXPORT void
_PG_init(void); /* NOLINT: PostgreSQL chose the name, and declares it only from version 16 */

void _PG_init(void) { /* NOLINT */
    crossing_define_settings();
    sum_define_settings();
    MarkGUCPrefixReserved("pagecrypt_columns");
    page_search_install();
    RegisterXactCallback(on_transaction_event, NULL);
}
