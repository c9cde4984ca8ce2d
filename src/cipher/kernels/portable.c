/* Constant-time C for any little-endian CPU. Four blocks are in flight, as many as fill the 64-bit
 * planes of bitsliced.h. GCM is left to the libraries. */
#include "bitsliced.h"
#include "counter.h"
#include "cpu.h"

typedef struct {
    sliced_keys data, tweak;
} portable_state;

static bool probe(const char **detail) {
    *detail = KERNEL_VERSION;
    return true;
}

static int prepare(void *opaque, const cipher_spec *cipher, const uint8_t *secret) {
    portable_state *state = opaque;
    sliced_expand(&state->data, secret, cipher->aes_key_bytes);
    if (cipher->mode == MODE_XTS)
        sliced_expand(&state->tweak, secret + cipher->aes_key_bytes, cipher->aes_key_bytes);
    return PAGECRYPT_OK;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static void xor_bytes(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t length) {
    for (size_t i = 0; i < length; i++)
        out[i] = a[i] ^ b[i];
}

static void double_tweak(uint64_t tweak[2]) {
    uint64_t carry = -(tweak[1] >> 63);
    tweak[1] = tweak[1] << 1 | tweak[0] >> 63;
    tweak[0] = tweak[0] << 1 ^ (carry & 0x87);
}

/* Whole blocks. Leaves `tweak` at the block that follows them. */
static void xts_blocks(const sliced_keys *keys, uint64_t tweak[2], const uint8_t *in, uint8_t *out,
                       size_t length, cipher_direction direction) {
    uint8_t masks[SLICED_BYTES] = {0}, blocks[SLICED_BYTES] = {0};
    for (size_t done = 0; done < length; done += SLICED_BYTES) {
        size_t part = smaller(length - done, SLICED_BYTES);
        for (size_t i = 0; i < part; i += BLOCK_BYTES) {
            memcpy(masks + i, tweak, BLOCK_BYTES);
            double_tweak(tweak);
        }
        xor_bytes(blocks, in + done, masks, part);
        (direction == ENCRYPT ? sliced_encrypt : sliced_decrypt)(keys, blocks);
        xor_bytes(out + done, blocks, masks, part);
    }
}

static int xts_crypt(const portable_state *state, const uint8_t *iv, const uint8_t *in,
                     uint8_t *out, size_t length, cipher_direction direction) {
    uint8_t blocks[SLICED_BYTES] = {0};
    uint64_t tweaks[2][2];
    memcpy(blocks, iv, BLOCK_BYTES);
    sliced_encrypt(&state->tweak, blocks);
    memcpy(tweaks[0], blocks, BLOCK_BYTES);

    const size_t extra = length % BLOCK_BYTES,
                 plain = extra ? length - extra - BLOCK_BYTES : length;
    xts_blocks(&state->data, tweaks[0], in, out, plain, direction);
    if (extra) {
        /* Ciphertext stealing. Decryption takes the last two tweaks in reverse. */
        uint8_t last[BLOCK_BYTES];
        memcpy(tweaks[1], tweaks[0], BLOCK_BYTES);
        double_tweak(tweaks[direction == ENCRYPT ? 1 : 0]);
        xts_blocks(&state->data, tweaks[0], in + plain, blocks, BLOCK_BYTES, direction);
        memcpy(last, blocks, BLOCK_BYTES);
        memcpy(last, in + plain + BLOCK_BYTES, extra);
        memcpy(out + plain + BLOCK_BYTES, blocks, extra);
        xts_blocks(&state->data, tweaks[1], last, out + plain, BLOCK_BYTES, direction);
    }
    return PAGECRYPT_OK;
}

static int xts_encrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    return xts_crypt(state, iv, in, out, length, ENCRYPT);
}

static int xts_decrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    return xts_crypt(state, iv, in, out, length, DECRYPT);
}

static int ctr_crypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                     size_t length) {
    const counter128 first = counter_load(iv);
    for (size_t done = 0; done < length; done += SLICED_BYTES) {
        uint8_t stream[SLICED_BYTES];
        for (size_t i = 0; i < SLICED_BYTES; i += BLOCK_BYTES)
            counter_store(stream + i, counter_add(first, (done + i) / BLOCK_BYTES));
        sliced_encrypt(&((portable_state *)state)->data, stream);
        xor_bytes(out + done, in + done, stream, smaller(length - done, SLICED_BYTES));
    }
    return PAGECRYPT_OK;
}

static int cbc_encrypt_batch(void *state, const pagecrypt_page *pages, size_t count,
                             size_t length) {
    for (size_t first = 0; first < count; first += SLICED_BLOCKS) {
        const size_t lanes = smaller(count - first, SLICED_BLOCKS);
        uint8_t chains[SLICED_BYTES] = {0};
        for (size_t i = 0; i < lanes; i++)
            memcpy(chains + i * BLOCK_BYTES, pages[first + i].iv, BLOCK_BYTES);
        for (size_t done = 0; done < length; done += BLOCK_BYTES) {
            for (size_t i = 0; i < lanes; i++) {
                uint8_t *chain = chains + i * BLOCK_BYTES;
                xor_bytes(chain, chain, pages[first + i].in + done, BLOCK_BYTES);
            }
            sliced_encrypt(&((portable_state *)state)->data, chains);
            for (size_t i = 0; i < lanes; i++)
                memcpy(pages[first + i].out + done, chains + i * BLOCK_BYTES, BLOCK_BYTES);
        }
    }
    return PAGECRYPT_OK;
}

static int cbc_encrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    return cbc_encrypt_batch(state, &(pagecrypt_page){iv, in, out}, 1, length);
}

static int cbc_decrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                       size_t length) {
    uint8_t chain[BLOCK_BYTES + SLICED_BYTES] = {0}, blocks[SLICED_BYTES];
    memcpy(chain, iv, BLOCK_BYTES);
    for (size_t done = 0; done < length; done += SLICED_BYTES) {
        size_t part = smaller(length - done, SLICED_BYTES);
        memcpy(chain + BLOCK_BYTES, in + done, part);
        memcpy(blocks, chain + BLOCK_BYTES, SLICED_BYTES);
        sliced_decrypt(&((portable_state *)state)->data, blocks);
        xor_bytes(out + done, blocks, chain, part);
        memcpy(chain, chain + SLICED_BYTES, BLOCK_BYTES);
    }
    return PAGECRYPT_OK;
}

const implementation_table pagecrypt_portable = {
    .name = "portable",
    .probe = probe,
    .state_bytes = sizeof(portable_state),
    .prepare = prepare,
    .crypt = {[MODE_XTS] = {xts_encrypt, xts_decrypt},
              [MODE_CTR] = {ctr_crypt, ctr_crypt},
              [MODE_CBC] = {cbc_encrypt, cbc_decrypt}},
    .batch = {[MODE_CBC] = {[ENCRYPT] = cbc_encrypt_batch}},
};
