/* Vectors of two blocks, with VAES and AVX2. The comments here hold for every width. A lane is one
 * block of a vector, a half is 64 bits of a lane, and `^` works on both types. */
#ifndef PAGECRYPT_AVX2_H
#define PAGECRYPT_AVX2_H

#include "block_x86.h"

typedef __m256i vector;
#define VECTOR_BLOCKS 2
#define VECTOR_REGISTERS 16

INLINE vector vector_load(const void *from) {
    return _mm256_loadu_si256(from);
}
INLINE void vector_store(void *to, vector v) {
    _mm256_storeu_si256(to, v);
}

/* For one or more whole blocks that do not fill a vector. The other lanes load as zero. */
INLINE vector vector_load_blocks(const void *from, size_t bytes) {
    (void)bytes;
    return _mm256_zextsi128_si256(block_load(from));
}
INLINE void vector_store_blocks(void *to, vector v, size_t bytes) {
    (void)bytes;
    block_store(to, _mm256_castsi256_si128(v));
}

/* Lane i gets columns[i] as its first four bytes, and zeros after them. */
INLINE vector vector_load_columns(const uint32_t *columns) {
    vector both = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)columns));
    return _mm256_shuffle_epi8(both,
                               _mm256_setr_epi32(0x03020100, -1, -1, -1, 0x07060504, -1, -1, -1));
}

INLINE vector vector_broadcast(block b) {
    return _mm256_broadcastsi128_si256(b);
}

/* Each lane's number, in its low half. */
INLINE vector vector_lane_numbers(void) {
    return _mm256_set_epi64x(0, 1, 0, 0);
}

/* `first`, then all lanes of `v` but the last. */
INLINE vector vector_shift_in(block first, vector v) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(first), _mm256_castsi256_si128(v), 1);
}

/* Swaps lane i of row j with lane j of row i. */
INLINE void vector_transpose(vector rows[VECTOR_BLOCKS]) {
    vector low = _mm256_permute2x128_si256(rows[0], rows[1], 0x20);
    rows[1] = _mm256_permute2x128_si256(rows[0], rows[1], 0x31);
    rows[0] = low;
}

/* The XOR of all lanes. */
INLINE block vector_fold(vector v) {
    return _mm256_castsi256_si128(v) ^ _mm256_extracti128_si256(v, 1);
}

INLINE vector vector_round(vector v, vector key, cipher_direction direction) {
    return direction == ENCRYPT ? _mm256_aesenc_epi128(v, key) : _mm256_aesdec_epi128(v, key);
}
INLINE vector vector_last_round(vector v, vector outer_key, vector key,
                                cipher_direction direction) {
    (void)outer_key;
    return direction == ENCRYPT ? _mm256_aesenclast_epi128(v, key)
                                : _mm256_aesdeclast_epi128(v, key);
}

INLINE vector vector_add64(vector a, vector b) {
    return _mm256_add_epi64(a, b);
}

/* Byte i of each lane becomes that lane's byte order[i]. */
INLINE vector vector_shuffle(vector v, block order) {
    return _mm256_shuffle_epi8(v, vector_broadcast(order));
}

/* Shifts each half left by `bits` plus its lane's number; and the bits which that shift drops. */
INLINE vector vector_shift_left64(vector v, int bits) {
    return _mm256_sllv_epi64(v, _mm256_set_epi64x(bits + 1, bits + 1, bits, bits));
}
INLINE vector vector_shifted_out64(vector v, int bits) {
    return _mm256_srlv_epi64(v, _mm256_set_epi64x(63 - bits, 63 - bits, 64 - bits, 64 - bits));
}

/* Shift each lane by whole bytes. */
#define vector_bytes_up(v, bytes) _mm256_bslli_epi128(v, bytes)
#define vector_bytes_down(v, bytes) _mm256_bsrli_epi128(v, bytes)

/* In each lane, the carry-less product of one half of `a` and one of `b`: 0 is low, 1 is high. */
#define vector_multiply(a, a_half, b, b_half)                                                      \
    _mm256_clmulepi64_epi128(a, b, (a_half) | (b_half) << 4)

#endif
