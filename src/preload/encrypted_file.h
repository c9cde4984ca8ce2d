/* Reads and writes of any offset and length on a file that is encrypted in units of 8 KiB.
 * Ciphertext has the offset and the length of its plaintext. Results are those of the system calls.
 */
#ifndef PAGECRYPT_PRELOAD_ENCRYPTED_FILE_H
#define PAGECRYPT_PRELOAD_ENCRYPTED_FILE_H

#include "paths.h"

#include <pagecrypt.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

enum { UNIT_BYTES = 8192 };

typedef struct {
    int fd; /* open for reading too, and not for appending */
    file_class class_of_file;
    const pagecrypt_key *key; /* NULL for the null cipher */
    uint64_t identity;
    off_t ragged_end; /* the file's size, if that was last seen inside a unit; else 0 */
} encrypted_file;

ssize_t encrypted_read(encrypted_file *file, const struct iovec *parts, int count, off_t offset);
ssize_t encrypted_write(encrypted_file *file, const struct iovec *parts, int count, off_t offset);

/* Like ftruncate. With `may_shrink` false, a longer file stays as it is. */
int encrypted_resize(encrypted_file *file, off_t size, bool may_shrink);

/* Rewrites the content, in place and durably, for another identity or, with a NULL `key`, in clear.
 * A file that starts with a unit of zeros is taken to be blank. */
int encrypted_convert(encrypted_file *file, const pagecrypt_key *key, uint64_t identity);

#endif
