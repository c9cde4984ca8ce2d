/* AES on four blocks at once in plain C, with no table and no branch on data.
 *
 * The state is eight 64-bit planes. Plane b holds bit b of all 64 bytes, and the byte in row r and
 * column c of block k is at bit 16 r + 4 c + k. A row is thus 16 adjacent bits, so that MixColumns
 * is rotations of a plane. The S-box is computed: an inversion in GF(2^8), then the affine map. */
#ifndef PAGECRYPT_BITSLICED_H
#define PAGECRYPT_BITSLICED_H

#include "key_expansion.h"
#include "vector/inline.h"

enum { SLICED_BLOCKS = 4, SLICED_BYTES = SLICED_BLOCKS * BLOCK_BYTES };

typedef struct {
    uint64_t bit[8];
} planes;

/* A round key is the same in every block, so it is kept once: word h holds its planes 4 h to
 * 4 h + 3 in the places of the four blocks. */
typedef struct {
    uint64_t packed[AES256_ROUNDS + 1][2];
    int rounds;
} sliced_keys;

#define FIRST_BLOCK_BITS UINT64_C(0x1111111111111111)

/* Exchanges the number of a word with the number of a bit within its bytes. Its own inverse. */
INLINE void transpose_bits(planes *p) {
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    UNROLLED(level, 3) {
        const int distance = 1 << level;
        UNROLLED(i, 8) {
            if (!(i & distance)) {
                uint64_t moved = (p->bit[i] >> distance ^ p->bit[i | distance]) & masks[level];
                p->bit[i | distance] ^= moved;
                p->bit[i] ^= moved << distance;
            }
        }
    }
}

/* Which of the 64 bytes lies in byte `place` of word `word` before the transposition. */
INLINE int byte_at(int word, int place) {
    int row = place / 2, column = place % 2 * 2 + word / 4, block_number = word % 4;
    return block_number * BLOCK_BYTES + column * 4 + row;
}

static planes slice(const uint8_t bytes[SLICED_BYTES]) {
    planes p = {{0}};
    for (int word = 0; word < 8; word++) {
        UNROLLED(place, 8)
            p.bit[word] |= (uint64_t)bytes[byte_at(word, place)] << 8 * place;
    }
    transpose_bits(&p);
    return p;
}

static void unslice(uint8_t bytes[SLICED_BYTES], planes p) {
    transpose_bits(&p);
    for (int word = 0; word < 8; word++) {
        UNROLLED(place, 8)
            bytes[byte_at(word, place)] = (uint8_t)(p.bit[word] >> 8 * place);
    }
}

/* Applies the GF(2)-linear map that takes bit i to the byte images[i]. The images are constants, so
 * this compiles to XORs. */
INLINE planes linear_map(planes p, const uint8_t images[8]) {
    planes result = {{0}};
    UNROLLED(from, 8) {
        UNROLLED(to, 8)
            result.bit[to] ^= p.bit[from] & -(uint64_t)(images[from] >> to & 1);
    }
    return result;
}

INLINE planes add_constant(planes p, uint8_t constant) {
    UNROLLED(i, 8)
        p.bit[i] ^= -(uint64_t)(constant >> i & 1);
    return p;
}

/* In GF(16) = GF(2)[w] / (w^4 + w + 1). `product` may not be a factor. */
INLINE void multiply16(uint64_t product[4], const uint64_t a[4], const uint64_t b[4]) {
    uint64_t wide[7] = {0};
    UNROLLED(i, 4) {
        UNROLLED(j, 4)
            wide[i + j] ^= a[i] & b[j];
    }
    UNROLLED(i, 4)
        product[i] = wide[i] ^ (i < 3 ? wide[i + 4] : 0) ^ (i > 0 ? wide[i + 3] : 0);
}

/* The algebraic normal form of a^14. */
INLINE void invert16(uint64_t inverse[4], const uint64_t a[4]) {
    const uint64_t a01 = a[0] & a[1], a02 = a[0] & a[2], a03 = a[0] & a[3];
    const uint64_t a12 = a[1] & a[2], a13 = a[1] & a[3], a23 = a[2] & a[3];
    inverse[0] = a[0] ^ a[1] ^ a[2] ^ a[3] ^ a02 ^ a12 ^ (a12 & (a[0] ^ a[3]));
    inverse[1] = a[3] ^ a01 ^ a02 ^ a12 ^ a13 ^ (a01 & a[3]);
    inverse[2] = a[2] ^ a[3] ^ a01 ^ a02 ^ a03 ^ (a02 & a[3]);
    inverse[3] = a[1] ^ a[2] ^ a[3] ^ a03 ^ a13 ^ a23 ^ (a12 & a[3]);
}

/* In GF(256) = GF(16)[y] / (y^2 + y + w^3), where h y + l has its l in the low four planes:
 * 1 / (h y + l) = (h y + h + l) / (w^3 h^2 + h l + l^2). */
INLINE planes invert256(planes p) {
    static const uint8_t squares[8] = {0x01, 0x04, 0x03, 0x0c,
                                       0x08, 0x06, 0x0b, 0x0a}; /* w^3 h^2 + l^2 */
    const uint64_t *low = p.bit, *high = p.bit + 4;
    uint64_t norm[4], inverse_norm[4], sum[4];
    multiply16(norm, high, low);
    planes result = linear_map(p, squares);
    UNROLLED(i, 4) {
        norm[i] ^= result.bit[i];
        sum[i] = high[i] ^ low[i];
    }
    invert16(inverse_norm, norm);
    multiply16(result.bit, sum, inverse_norm);
    multiply16(result.bit + 4, high, inverse_norm);
    return result;
}

/* The change of basis takes the x of AES's field to 0x20, a root of its polynomial in the tower. */
static void substitute(planes *p) {
    static const uint8_t to_tower[8] = {0x01, 0x20, 0x46, 0x4c, 0x3c, 0xd5, 0x34, 0xe5};
    static const uint8_t from_tower_then_affine[8] = {0x1f, 0xb2, 0xab, 0x36,
                                                      0x52, 0x3e, 0x65, 0x60};
    *p =
        add_constant(linear_map(invert256(linear_map(*p, to_tower)), from_tower_then_affine), 0x63);
}

static void unsubstitute(planes *p) {
    static const uint8_t unaffine_then_to_tower[8] = {0x58, 0x9f, 0x98, 0x28,
                                                      0x76, 0x79, 0xf9, 0x92};
    static const uint8_t from_tower[8] = {0x01, 0x5c, 0xe0, 0x50, 0xa2, 0x02, 0xb8, 0xdb};
    *p = linear_map(invert256(linear_map(add_constant(*p, 0x63), unaffine_then_to_tower)),
                    from_tower);
}

INLINE void shift_rows(planes *p, cipher_direction direction) {
    UNROLLED(i, 8) {
        uint64_t shifted = p->bit[i] & 0xffff;
        UNROLLED(previous_row, 3) {
            const int row = previous_row + 1, bits = direction == ENCRYPT ? 4 * row : 16 - 4 * row;
            uint16_t cells = (uint16_t)(p->bit[i] >> 16 * row);
            shifted |= (uint64_t)(uint16_t)(cells >> bits | cells << (16 - bits)) << 16 * row;
        }
        p->bit[i] = shifted;
    }
}

INLINE uint64_t rows_below(uint64_t plane, int rows) {
    return plane >> 16 * rows | plane << (64 - 16 * rows);
}

INLINE planes times_x(planes p) {
    static const uint8_t doubled[8] = {0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b};
    return linear_map(p, doubled);
}

/* Row r becomes 2 (a[r] + a[r+1]) + a[r+1] + (a[r+2] + a[r+3]). */
INLINE void mix_columns(planes *p) {
    planes pairs;
    UNROLLED(i, 8)
        pairs.bit[i] = p->bit[i] ^ rows_below(p->bit[i], 1);
    planes doubled = times_x(pairs);
    UNROLLED(i, 8)
        p->bit[i] = doubled.bit[i] ^ rows_below(p->bit[i], 1) ^ rows_below(pairs.bit[i], 2);
}

/* The inverse is MixColumns after adding 4 (a[r] + a[r+2]) to row r. */
INLINE void unmix_columns(planes *p) {
    planes opposite;
    UNROLLED(i, 8)
        opposite.bit[i] = p->bit[i] ^ rows_below(p->bit[i], 2);
    opposite = times_x(times_x(opposite));
    UNROLLED(i, 8)
        p->bit[i] ^= opposite.bit[i];
    mix_columns(p);
}

INLINE void add_round_key(planes *p, const sliced_keys *keys, int round) {
    UNROLLED(i, 8) {
        uint64_t first_block = keys->packed[round][i / 4] >> i % 4 & FIRST_BLOCK_BITS;
        p->bit[i] ^= (first_block << 4) - first_block;
    }
}

static uint32_t substitute_word(uint32_t word) {
    planes p = {{word}};
    transpose_bits(&p);
    substitute(&p);
    transpose_bits(&p);
    return (uint32_t)p.bit[0];
}

static void sliced_expand(sliced_keys *keys, const uint8_t *key, size_t key_bytes) {
    uint32_t words[MAX_KEY_WORDS];
    uint8_t bytes[SLICED_BYTES] = {0};
    planes p;
    *keys = (sliced_keys){.rounds = expand_key(words, key, key_bytes, substitute_word)};
    for (int round = 0; round <= keys->rounds; round++) {
        memcpy(bytes, words + 4 * round, BLOCK_BYTES);
        p = slice(bytes);
        for (int i = 0; i < 8; i++)
            keys->packed[round][i / 4] |= p.bit[i] << i % 4;
    }
    explicit_bzero(words, sizeof words);
    explicit_bzero(bytes, sizeof bytes);
    explicit_bzero(&p, sizeof p);
}

static void sliced_encrypt(const sliced_keys *keys, uint8_t bytes[SLICED_BYTES]) {
    planes p = slice(bytes);
    add_round_key(&p, keys, 0);
    for (int round = 1; round <= keys->rounds; round++) {
        substitute(&p);
        shift_rows(&p, ENCRYPT);
        if (round != keys->rounds)
            mix_columns(&p);
        add_round_key(&p, keys, round);
    }
    unslice(bytes, p);
}

static void sliced_decrypt(const sliced_keys *keys, uint8_t bytes[SLICED_BYTES]) {
    planes p = slice(bytes);
    for (int round = keys->rounds; round >= 1; round--) {
        add_round_key(&p, keys, round);
        if (round != keys->rounds)
            unmix_columns(&p);
        shift_rows(&p, DECRYPT);
        unsubstitute(&p);
    }
    add_round_key(&p, keys, 0);
    unslice(bytes, p);
}

#endif
