/* Comparing secrets without showing where they differ. */
#ifndef PAGECRYPT_SECRETS_H
#define PAGECRYPT_SECRETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool secrets_equal(const uint8_t *a, const uint8_t *b, size_t length) {
    unsigned difference = 0;
    for (size_t i = 0; i < length; i++) {
        difference |= a[i] ^ b[i];
        __asm__("" : "+r"(difference)); /* keeps the compiler from leaving early */
    }
    return difference == 0;
}

#endif
