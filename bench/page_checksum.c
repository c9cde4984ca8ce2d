/* PostgreSQL ships its page checksum as a header, for outside programs to compile. */
#include "postgres_fe.h"

#include "storage/checksum.h"
#include "storage/checksum_impl.h"

const size_t postgres_page_bytes = BLCKSZ;
const char postgres_version[] = "PostgreSQL " PG_VERSION;

unsigned postgres_page_checksum(void *page, unsigned block_number) {
    return pg_checksum_page(page, block_number);
}
