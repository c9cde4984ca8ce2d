/* CTR (NIST SP 800-38A). Vectors count in the low 64 bits only; a call is split where those wrap.
 */
#ifndef PAGECRYPT_CTR_H
#define PAGECRYPT_CTR_H

#include "counter.h"
#include "rounds.h"

INLINE vector reverse_bytes(vector v) {
    return vector_shuffle(v, block_of(0x0001020304050607, 0x08090a0b0c0d0e0f));
}

INLINE vector counters_after(vector counters, uint64_t blocks) {
    return vector_add64(counters, vector_broadcast(block_of(0, blocks)));
}

/* The counters of the first vector, as little-endian numbers. */
INLINE vector counters_from(block iv) {
    return vector_add64(reverse_bytes(vector_broadcast(iv)), vector_lane_numbers());
}

/* Returns the counters that follow. One running counter needs one constant; left to fold the sums,
 * compilers hold a constant for each vector and run out of registers. */
INLINE vector ctr_start(end_keys ends, vector counters, vector *v, int count) {
    UNROLLED(i, count) {
        v[i] = whiten(ends, reverse_bytes(counters));
        PIN(v[i]);
        counters = counters_after(counters, VECTOR_BLOCKS);
        PIN(counters);
    }
    return counters;
}

INLINE void ctr_finish(const round_keys *keys, end_keys ends, int first_round, vector *v,
                       const uint8_t *in, uint8_t *out, int count) {
    middle_rounds(keys, first_round, v, count, ENCRYPT);
    UNROLLED(i, count) {
        vector data = vector_load(in + i * VECTOR_BYTES);
        vector_store(out + i * VECTOR_BYTES, last_round(ends, v[i], data, ENCRYPT));
    }
}

/* Applies less than one vector of key stream. */
INLINE void xor_bytes(vector stream, const uint8_t *in, uint8_t *out, size_t length) {
#ifdef VECTOR_MASKS_BYTES
    vector_store_blocks(out, stream ^ vector_load_blocks(in, length), length);
#else
    uint8_t bytes[VECTOR_BYTES];
    vector_store(bytes, stream);
    size_t done = VECTOR_BLOCKS > 1 ? length & BLOCK_BYTES : 0;
    if (done)
        block_store(out, block_load(in) ^ block_load(bytes));
    UNROLLED(halvings, 4) {
        size_t piece = sizeof(uint64_t) >> halvings;
        if (length & piece) {
            uint64_t data = 0, mask = 0;
            memcpy(&data, in + done, piece);
            memcpy(&mask, bytes + done, piece);
            data ^= mask;
            memcpy(out + done, &data, piece);
            done += piece;
        }
    }
#endif
}

/* Less than one wide group. The pieces are independent, so the CPU overlaps them. */
INLINE void ctr_short(const round_keys *keys, vector counters, const uint8_t *in, uint8_t *out,
                      size_t length) {
    const end_keys ends = end_keys_of(keys);
    vector v[GROUP_VECTORS];
    UNROLLED(halvings, 4) {
        int count = GROUP_VECTORS >> halvings;
        if (length & (size_t)count * VECTOR_BYTES) {
            reload_memory();
            counters = ctr_start(ends, counters, v, count);
            ctr_finish(keys, ends, 0, v, in, out, count);
            in += count * VECTOR_BYTES;
            out += count * VECTOR_BYTES;
        }
    }
    if (length % VECTOR_BYTES) {
        ctr_start(ends, counters, v, 1);
        middle_rounds(keys, 0, v, 1, ENCRYPT);
        xor_bytes(vector_last_round(v[0], ends.outer, ends.last, ENCRYPT), in, out,
                  length % VECTOR_BYTES);
    }
}

INLINE void ctr_without_wrap(const round_keys *keys, const uint8_t *iv, const uint8_t *in,
                             uint8_t *out, size_t length) {
    const end_keys ends = end_keys_of(keys);
    vector counters = counters_from(block_load(iv));
    for (; length >= WIDE_BYTES; length -= WIDE_BYTES, in += WIDE_BYTES, out += WIDE_BYTES) {
        vector v[WIDE_VECTORS];
        prefetch_ahead(in, out, length, WIDE_VECTORS);
        reload_memory();
        counters = ctr_start(ends, counters, v, WIDE_VECTORS);
        ctr_finish(keys, ends, 0, v, in, out, WIDE_VECTORS);
    }
    if (length)
        ctr_short(keys, counters, in, out, length);
}

static int ctr_crypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                     size_t length);

static __attribute__((noinline, cold)) int
ctr_across_wrap(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out, size_t length) {
    counter128 counter = counter_load(iv);
    size_t before = (size_t)-counter.low * BLOCK_BYTES;
    uint8_t wrapped[BLOCK_BYTES];
    counter_store(wrapped, counter_add(counter, -counter.low));
    ctr_crypt(state, iv, in, out, before);
    return ctr_crypt(state, wrapped, in + before, out + before, length - before);
}

static int ctr_crypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                     size_t length) {
    if ((length - 1) / BLOCK_BYTES > ~counter_load(iv).low)
        return ctr_across_wrap(state, iv, in, out, length);
    ctr_without_wrap(&((const kernel_state *)state)->data[ENCRYPT], iv, in, out, length);
    return PAGECRYPT_OK;
}

#endif
