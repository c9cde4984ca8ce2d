/* What encrypted columns have cost the whole server since it started. */
#ifndef PAGECRYPT_COLUMNS_COUNTERS_H
#define PAGECRYPT_COLUMNS_COUNTERS_H

#include <stdint.h>

/* One crossing, with its time there and back but without the evaluator's. */
void counters_add_crossing(uint64_t nanoseconds);

void counters_add_cipher(uint64_t nanoseconds);

/* Adds this backend's counts to the shared ones. Done once a transaction, so that backends do not
 * fight over a cache line in each comparison. Cannot fail. */
void counters_publish(void);

#endif
