/* XTS (IEEE 1619). Block j is masked with the tweak T[j] = T[0] x^j in GF(2^128).
 *
 * What XTS costs beyond the rounds is making tweaks, and above all the carry-less multiplication,
 * which on AMD Zen 3 holds up the AES units. So only the first 128 tweaks are multiplied out. The
 * field's polynomial, x^128 = x^7 + x^2 + x + 1, gives every later one from XORs alone:
 *
 *     T[j + 128] = T[j + 7] ^ T[j + 2] ^ T[j + 1] ^ T[j]
 *
 * The last 128 tweaks lie in a ring on the stack. While one group is in its rounds, the next
 * group's tweaks are made, a share after each round. Doubling them in general registers instead
 * gains a few percent for AES-256 on an idle core, and loses more for AES-128 or on a shared one.
 *
 * Groups of 64 blocks multiply throughout. A step of x^64 needs only three instructions for four
 * blocks, which on Zen 5 beats the recurrence's unaligned 64-byte loads.
 *
 * `group` is the number of vectors in a group. Its bytes must divide the ring. */
#ifndef PAGECRYPT_XTS_H
#define PAGECRYPT_XTS_H

#include "rounds.h"

enum {
    RING_BYTES = 128 * BLOCK_BYTES,
    RING_OVERHANG_BYTES = 8 * BLOCK_BYTES,
    XTS_POLYNOMIAL = 0x87
};

typedef enum { TWEAKS_NONE, TWEAKS_MULTIPLIED, TWEAKS_RECURRENT } tweak_source;

/* Multiplies each lane by x^(power + its number), which must be below x^64. */
INLINE vector tweak_spread(vector tweak, int power) {
    vector dropped = vector_shifted_out64(tweak, power);
    return vector_shift_left64(tweak, power) ^ vector_bytes_up(dropped, 8) ^
           vector_multiply(dropped, 1, vector_broadcast(block_of(0, XTS_POLYNOMIAL)), 0);
}

/* Multiplies by x^(a group's blocks), which is a shift by whole bytes. */
INLINE vector tweak_of_next_group(vector tweak, int group) {
    const vector polynomial = vector_broadcast(block_of(0, XTS_POLYNOMIAL));
    if (group * VECTOR_BLOCKS == 64)
        return vector_bytes_up(tweak, 8) ^ vector_multiply(tweak, 1, polynomial, 0);
    vector dropped = vector_bytes_down(tweak, BLOCK_BYTES - GROUP_BLOCKS / 8);
    return vector_bytes_up(tweak, GROUP_BLOCKS / 8) ^ vector_multiply(dropped, 0, polynomial, 0);
}

INLINE vector tweak_of_next_lap(const uint8_t *tweak) {
    return vector_load(tweak) ^ vector_load(tweak + BLOCK_BYTES) ^
           vector_load(tweak + 2 * BLOCK_BYTES) ^ vector_load(tweak + 7 * BLOCK_BYTES);
}

/* Does `count` vectors, and writes the following group's tweaks to `next`. */
INLINE void xts_vectors(const round_keys *keys, end_keys ends, const uint8_t *tweaks, uint8_t *next,
                        tweak_source source, const uint8_t *in, uint8_t *out, size_t bytes_left,
                        int count, cipher_direction direction) {
    vector v[WIDE_VECTORS];
    OPAQUE(in);
    OPAQUE(out);
    OPAQUE(tweaks);
    OPAQUE(next);
    reload_memory();
    UNROLLED(i, count) {
        v[i] = whiten(ends, vector_load(tweaks + i * VECTOR_BYTES)) ^
               vector_load(in + i * VECTOR_BYTES);
        PIN(v[i]);
    }
    const uint8_t *ahead = lookahead(in, bytes_left);
    const int per_round = count / GROUP_VECTORS;
    UNROLLED(round, GROUP_VECTORS) {
        middle_round(keys, round, v, count, direction);
        if (source != TWEAKS_NONE && count > GROUP_VECTORS) /* helps Zen 5, and slows Zen 4 */
            prefetch_share(ahead, round, count);
        reload_memory();
        UNROLLED(i, source == TWEAKS_NONE ? 0 : per_round) {
            const int at = (round * per_round + i) * VECTOR_BYTES;
            vector_store(next + at, source == TWEAKS_RECURRENT
                                        ? tweak_of_next_lap(next + at)
                                        : tweak_of_next_group(vector_load(tweaks + at), count));
        }
        reload_memory();
    }
    middle_rounds(keys, GROUP_VECTORS, v, count, direction);
    UNROLLED(i, count) {
        vector tweak = vector_load(tweaks + i * VECTOR_BYTES);
        vector_store(out + i * VECTOR_BYTES, last_round(ends, v[i], tweak, direction));
    }
}

/* Whole blocks that fill at most one group. */
INLINE void xts_last_group(const round_keys *keys, end_keys ends, const uint8_t *tweaks,
                           const uint8_t *in, uint8_t *out, size_t length, int group,
                           cipher_direction direction) {
    size_t done = 0;
    UNROLLED(halvings, __builtin_ctz(group) + 1) {
        int count = group >> halvings;
        if (length & (size_t)count * VECTOR_BYTES) {
            xts_vectors(keys, ends, tweaks + done, NULL, TWEAKS_NONE, in + done, out + done, 0,
                        count, direction);
            done += (size_t)count * VECTOR_BYTES;
        }
    }
    if (VECTOR_BLOCKS > 1 && done < length) {
        vector tweak = vector_load(tweaks + done);
        vector v = whiten(ends, tweak) ^ vector_load_blocks(in + done, length - done);
        middle_rounds(keys, 0, &v, 1, direction);
        vector_store_blocks(out + done, last_round(ends, v, tweak, direction), length - done);
    }
}

INLINE block xts_block(const round_keys *keys, block b, block tweak, cipher_direction direction) {
    return block_finish(keys, block_whiten(keys, tweak) ^ b, tweak, direction);
}

/* Ciphertext stealing: the last whole block, whose tweak is at `tweak`, and `extra` more bytes. */
INLINE void xts_steal(const round_keys *keys, const uint8_t *tweak, const uint8_t *in, uint8_t *out,
                      size_t extra, cipher_direction direction) {
    uint8_t following[VECTOR_BYTES], blocks[2 * BLOCK_BYTES];
    vector_store(following, tweak_spread(vector_broadcast(block_load(tweak)), 1));
    block first_tweak = block_load(direction == ENCRYPT ? tweak : following);
    block second_tweak = block_load(direction == ENCRYPT ? following : tweak);

    /* Loading across two stored blocks shifts by `extra` bytes, with no copy byte by byte. */
    block_store(blocks, block_load(in + extra));
    block first = xts_block(keys, block_load(in), first_tweak, direction);
    block_store(blocks + BLOCK_BYTES, block_of(0, 0));
    block head = block_load(blocks + BLOCK_BYTES - extra);
    block_store(blocks, block_of(UINT64_MAX, UINT64_MAX));
    block head_mask = block_load(blocks + BLOCK_BYTES - extra);
    block_store(blocks + BLOCK_BYTES, first);
    block_store(out + extra, block_load(blocks + extra));
    block_store(out, xts_block(keys, head | (first & ~head_mask), second_tweak, direction));
}

INLINE int xts_crypt(const kernel_state *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                     size_t length, int group, cipher_direction direction) {
    const size_t group_bytes = (size_t)group * VECTOR_BYTES;
    const bool half_block_step = group * VECTOR_BLOCKS == 64;
    const round_keys *keys = &state->data[direction];
    const end_keys ends = end_keys_of(keys);
    _Alignas(64) uint8_t ring[RING_BYTES + RING_OVERHANG_BYTES];

    vector first_tweak = vector_broadcast(block_encrypt(&state->tweak, block_load(iv)));
    UNROLLED(i, group)
        vector_store(ring + i * VECTOR_BYTES, tweak_spread(first_tweak, i * VECTOR_BLOCKS));

    /* The loops stop before the group that holds the last whole block. */
    const size_t extra = length % BLOCK_BYTES, whole = length - extra;
    size_t done = 0;
    for (; done + group_bytes < whole && (half_block_step || done + group_bytes < RING_BYTES);
         done += group_bytes) {
        xts_vectors(keys, ends, ring + done % RING_BYTES, ring + (done + group_bytes) % RING_BYTES,
                    TWEAKS_MULTIPLIED, in + done, out + done, length - done, group, direction);
    }
    for (; !half_block_step && done + group_bytes < whole; done += group_bytes) {
        /* The end of a lap reads on into the start of the next. */
        if (done % RING_BYTES == 0) {
            UNROLLED(i, RING_OVERHANG_BYTES / VECTOR_BYTES)
                vector_store(ring + RING_BYTES + i * VECTOR_BYTES,
                             vector_load(ring + i * VECTOR_BYTES));
        }
        xts_vectors(keys, ends, ring + done % RING_BYTES, ring + (done + group_bytes) % RING_BYTES,
                    TWEAKS_RECURRENT, in + done, out + done, length - done, group, direction);
    }

    const size_t plain = extra ? whole - BLOCK_BYTES : whole;
    xts_last_group(keys, ends, ring + done % RING_BYTES, in + done, out + done, plain - done, group,
                   direction);
    if (extra)
        xts_steal(keys, ring + plain % RING_BYTES, in + plain, out + plain, extra, direction);
    return PAGECRYPT_OK;
}

static int xts_encrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    if (wants_widest_groups(state))
        return xts_crypt(state, iv, in, out, length, WIDE_VECTORS, ENCRYPT);
    return xts_crypt(state, iv, in, out, length, GROUP_VECTORS, ENCRYPT);
}

static int xts_decrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    if (wants_widest_groups(state))
        return xts_crypt(state, iv, in, out, length, WIDE_VECTORS, DECRYPT);
    return xts_crypt(state, iv, in, out, length, GROUP_VECTORS, DECRYPT);
}

#endif
