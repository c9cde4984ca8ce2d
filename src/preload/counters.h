/* Counts of the cipher's work, shared by all processes through the file in PAGECRYPT_COUNTERS.
 * scripts/pagecrypt/encryption/counters.py creates and reads that file. */
#ifndef PAGECRYPT_PRELOAD_COUNTERS_H
#define PAGECRYPT_PRELOAD_COUNTERS_H

#include "paths.h"

typedef enum { READING, WRITING } direction;

/* Maps the file, once. Without the variable nothing is counted, and the clock is never read. */
void counters_attach(void);

/* One read or write that the program made. */
void counters_add_call(file_class class_of_file, direction way);

/* Brackets one use of the cipher. */
uint64_t counters_start_cipher(void);
void counters_end_cipher(file_class class_of_file, direction way, size_t bytes,
                         uint64_t start_nanoseconds);

#endif
