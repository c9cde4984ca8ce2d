/* Vectors of four blocks, with VAES and AVX-512. avx2.h states what each operation does. */
#ifndef PAGECRYPT_AVX512_H
#define PAGECRYPT_AVX512_H

#include "block_x86.h"

typedef __m512i vector;
#define VECTOR_BLOCKS 4
#define VECTOR_REGISTERS 32

/* The partial load and store take any number of bytes. */
#define VECTOR_MASKS_BYTES

INLINE vector vector_load(const void *from) {
    return _mm512_loadu_si512(from);
}
INLINE void vector_store(void *to, vector v) {
    _mm512_storeu_si512(to, v);
}
INLINE vector vector_load_blocks(const void *from, size_t bytes) {
    return _mm512_maskz_loadu_epi8((UINT64_C(1) << bytes) - 1, from);
}
INLINE void vector_store_blocks(void *to, vector v, size_t bytes) {
    _mm512_mask_storeu_epi8(to, (UINT64_C(1) << bytes) - 1, v);
}
INLINE vector vector_broadcast(block b) {
    return _mm512_broadcast_i32x4(b);
}
INLINE vector vector_load_columns(const uint32_t *columns) {
    return _mm512_shuffle_epi8(vector_broadcast(block_load(columns)),
                               _mm512_setr_epi32(0x03020100, -1, -1, -1, 0x07060504, -1, -1, -1,
                                                 0x0b0a0908, -1, -1, -1, 0x0f0e0d0c, -1, -1, -1));
}
INLINE vector vector_lane_numbers(void) {
    return _mm512_set_epi64(0, 3, 0, 2, 0, 1, 0, 0);
}
INLINE vector vector_shift_in(block first, vector v) {
    return _mm512_permutex2var_epi64(v, _mm512_set_epi64(5, 4, 3, 2, 1, 0, 9, 8),
                                     vector_broadcast(first));
}
INLINE void vector_transpose(vector rows[VECTOR_BLOCKS]) {
    vector low01 = _mm512_shuffle_i64x2(rows[0], rows[1], 0x44);
    vector high01 = _mm512_shuffle_i64x2(rows[0], rows[1], 0xee);
    vector low23 = _mm512_shuffle_i64x2(rows[2], rows[3], 0x44);
    vector high23 = _mm512_shuffle_i64x2(rows[2], rows[3], 0xee);
    rows[0] = _mm512_shuffle_i64x2(low01, low23, 0x88);
    rows[1] = _mm512_shuffle_i64x2(low01, low23, 0xdd);
    rows[2] = _mm512_shuffle_i64x2(high01, high23, 0x88);
    rows[3] = _mm512_shuffle_i64x2(high01, high23, 0xdd);
}
INLINE block vector_fold(vector v) {
    __m256i pair = _mm512_castsi512_si256(v) ^ _mm512_extracti64x4_epi64(v, 1);
    return _mm256_castsi256_si128(pair) ^ _mm256_extracti128_si256(pair, 1);
}
INLINE vector vector_round(vector v, vector key, cipher_direction direction) {
    return direction == ENCRYPT ? _mm512_aesenc_epi128(v, key) : _mm512_aesdec_epi128(v, key);
}
INLINE vector vector_last_round(vector v, vector outer_key, vector key,
                                cipher_direction direction) {
    (void)outer_key;
    return direction == ENCRYPT ? _mm512_aesenclast_epi128(v, key)
                                : _mm512_aesdeclast_epi128(v, key);
}
INLINE vector vector_add64(vector a, vector b) {
    return _mm512_add_epi64(a, b);
}
INLINE vector vector_shuffle(vector v, block order) {
    return _mm512_shuffle_epi8(v, vector_broadcast(order));
}
INLINE vector vector_shift_left64(vector v, int bits) {
    return _mm512_sllv_epi64(v, _mm512_set1_epi64(bits) + _mm512_set_epi64(3, 3, 2, 2, 1, 1, 0, 0));
}
INLINE vector vector_shifted_out64(vector v, int bits) {
    return _mm512_srlv_epi64(v, _mm512_set1_epi64(64 - bits) -
                                    _mm512_set_epi64(3, 3, 2, 2, 1, 1, 0, 0));
}
#define vector_bytes_up(v, bytes) _mm512_bslli_epi128(v, bytes)
#define vector_bytes_down(v, bytes) _mm512_bsrli_epi128(v, bytes)
#define vector_multiply(a, a_half, b, b_half)                                                      \
    _mm512_clmulepi64_epi128(a, b, (a_half) | (b_half) << 4)

#endif
