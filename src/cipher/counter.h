/* CTR's 128-bit big-endian counter, as two native integers. */
#ifndef PAGECRYPT_COUNTER_H
#define PAGECRYPT_COUNTER_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t high, low;
} counter128;

static inline counter128 counter_load(const uint8_t *iv) {
    uint64_t high, low;
    memcpy(&high, iv, sizeof high);
    memcpy(&low, iv + sizeof high, sizeof low);
    return (counter128){be64toh(high), be64toh(low)};
}

static inline void counter_store(uint8_t *iv, counter128 counter) {
    uint64_t halves[2] = {htobe64(counter.high), htobe64(counter.low)};
    memcpy(iv, halves, sizeof halves);
}

static inline counter128 counter_add(counter128 counter, uint64_t blocks) {
    return (counter128){counter.high + (counter.low + blocks < blocks), counter.low + blocks};
}

#endif
