/* The trusted component: the only code that sees the key or a plaintext. It runs in the key holder,
 * or in a backend. */
#ifndef PAGECRYPT_COLUMNS_EVALUATOR_H
#define PAGECRYPT_COLUMNS_EVALUATOR_H

#include "protocol.h"

/* An evaluator serves one thread at a time, and must not be carried across fork: it holds unused
 * nonces. */
struct evaluator;

/* Reads a file of exactly COLUMN_KEY_BYTES. Returns NULL, or the reason why it could not. */
const char *evaluator_read_key(const char *path, uint8_t secret[COLUMN_KEY_BYTES]);

/* Returns NULL if memory or the cipher is not to be had. */
struct evaluator *evaluator_new(const uint8_t secret[COLUMN_KEY_BYTES]);

void evaluator_free(struct evaluator *evaluator);

/* Answers the request in `request[0..length)`, which may hold anything. Fills every byte of
 * `reply`. */
void evaluator_answer(struct evaluator *evaluator, const uint8_t *request, size_t length,
                      struct column_reply *reply);

#endif
