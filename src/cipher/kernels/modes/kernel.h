/* Makes a kernel of the vector operations that were included before it. */
#ifndef PAGECRYPT_KERNEL_H
#define PAGECRYPT_KERNEL_H

#include "cbc.h"
#include "cbc_batch.h"
#include "ctr.h"
#include "gcm.h"
#include "kernels/cpu.h"
#include "xts.h"

static int prepare(void *opaque, const cipher_spec *cipher, const uint8_t *secret) {
    kernel_state *state = opaque;
    const size_t key_bytes = cipher->aes_key_bytes;
    uint32_t words[MAX_KEY_WORDS];
    int rounds = expand_key(words, secret, key_bytes, substitute_word);
    arrange_keys(&state->data[ENCRYPT], words, rounds, ENCRYPT);
    if (cipher->mode == MODE_XTS || cipher->mode == MODE_CBC)
        arrange_keys(&state->data[DECRYPT], words, rounds, DECRYPT);
    if (cipher->mode == MODE_XTS) {
        expand_key(words, secret + key_bytes, key_bytes, substitute_word);
        arrange_keys(&state->tweak, words, rounds, ENCRYPT);
    }
#if VECTOR_BLOCKS == 4
    state->two_wide_units = pagecrypt_has_two_wide_aes_units();
#endif
    if (cipher->mode == MODE_CTR)
        ctr_prepare(state);
    if (cipher->mode == MODE_GCM)
        gcm_prepare(state);
    explicit_bzero(words, sizeof words);
    return PAGECRYPT_OK;
}

#define KERNEL_TABLE(kernel_name, kernel_probe)                                                    \
    {                                                                                              \
        .name = (kernel_name), .probe = (kernel_probe), .state_bytes = sizeof(kernel_state),       \
        .prepare = prepare,                                                                        \
        .crypt = {[MODE_XTS] = {xts_encrypt, xts_decrypt},                                         \
                  [MODE_CTR] = {ctr_crypt, ctr_crypt},                                             \
                  [MODE_CBC] = {cbc_encrypt, cbc_decrypt}},                                        \
        .batch = {[MODE_CBC] = {[ENCRYPT] = cbc_encrypt_batch}}, .seal = gcm_seal,                 \
        .open = gcm_open,                                                                          \
    }

#endif
