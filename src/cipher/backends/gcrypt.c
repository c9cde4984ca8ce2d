/* libgcrypt, with one keyed handle that serves both directions. A call sets only the IV. */
#include "implementation.h"

#ifdef PAGECRYPT_WITHOUT_GCRYPT
ABSENT_IMPLEMENTATION(pagecrypt_gcrypt, "gcrypt", "built without libgcrypt (libgcrypt20-dev)");
#else

#include "loader.h"

#include <gcrypt.h>
#include <pthread.h>
#include <stdio.h>

#define FUNCTIONS(F)                                                                               \
    F(gcry_check_version)                                                                          \
    F(gcry_cipher_open)                                                                            \
    F(gcry_cipher_close)                                                                           \
    F(gcry_cipher_setkey)                                                                          \
    F(gcry_cipher_setiv)                                                                           \
    F(gcry_cipher_setctr)                                                                          \
    F(gcry_cipher_encrypt)                                                                         \
    F(gcry_cipher_decrypt) F(gcry_cipher_authenticate) F(gcry_cipher_gettag) F(gcry_cipher_checktag)

static struct { FUNCTIONS(API_MEMBER) } api;
static library_status library;

typedef struct {
    gcry_cipher_hd_t handle;
} gcrypt_state;

static void load(void) {
    const library_symbol symbols[] = {FUNCTIONS(API_SYMBOL){NULL, NULL}};
    /* Asking for the version is also what initialises the library. */
    if (pagecrypt_load_library("libgcrypt.so.20", symbols, &library))
        snprintf(library.detail, sizeof library.detail, "libgcrypt %s",
                 api.gcry_check_version(NULL));
}

static bool probe(const char **detail) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *detail = library.detail;
    return library.usable;
}

static int status_of(bool failed) {
    return failed ? PAGECRYPT_ERROR_LIBRARY : PAGECRYPT_OK;
}

static gcry_cipher_hd_t handle_of(void *state) {
    return ((gcrypt_state *)state)->handle;
}

static int prepare(void *opaque, const cipher_spec *cipher, const uint8_t *secret) {
    static const int modes[MODE_COUNT] = {[MODE_XTS] = GCRY_CIPHER_MODE_XTS,
                                          [MODE_CTR] = GCRY_CIPHER_MODE_CTR,
                                          [MODE_CBC] = GCRY_CIPHER_MODE_CBC,
                                          [MODE_GCM] = GCRY_CIPHER_MODE_GCM};
    gcrypt_state *state = opaque;
    int algorithm = cipher->aes_key_bytes == 16 ? GCRY_CIPHER_AES128 : GCRY_CIPHER_AES256;
    return status_of(api.gcry_cipher_open(&state->handle, algorithm, modes[cipher->mode], 0) ||
                     api.gcry_cipher_setkey(state->handle, secret, secret_bytes(cipher)));
}

static void release(void *state) {
    api.gcry_cipher_close(handle_of(state));
}

static int encrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out, size_t length) {
    return status_of(api.gcry_cipher_setiv(handle_of(state), iv, BLOCK_BYTES) ||
                     api.gcry_cipher_encrypt(handle_of(state), out, length, in, length));
}

static int decrypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out, size_t length) {
    return status_of(api.gcry_cipher_setiv(handle_of(state), iv, BLOCK_BYTES) ||
                     api.gcry_cipher_decrypt(handle_of(state), out, length, in, length));
}

static int ctr_crypt(void *state, const uint8_t *iv, const uint8_t *in, uint8_t *out,
                     size_t length) {
    return status_of(api.gcry_cipher_setctr(handle_of(state), iv, BLOCK_BYTES) ||
                     api.gcry_cipher_encrypt(handle_of(state), out, length, in, length));
}

static bool gcm_fails(gcry_cipher_hd_t handle, const gcm_message *message,
                      __typeof__(gcry_cipher_encrypt) *crypt) {
    return api.gcry_cipher_setiv(handle, message->nonce, NONCE_BYTES) ||
           (message->aad_length &&
            api.gcry_cipher_authenticate(handle, message->aad, message->aad_length)) ||
           (message->length &&
            crypt(handle, message->out, message->length, message->in, message->length));
}

static int gcm_seal(void *state, const gcm_message *message, uint8_t *tag) {
    return status_of(gcm_fails(handle_of(state), message, api.gcry_cipher_encrypt) ||
                     api.gcry_cipher_gettag(handle_of(state), tag, TAG_BYTES));
}

static int gcm_open(void *state, const gcm_message *message, const uint8_t *tag) {
    if (gcm_fails(handle_of(state), message, api.gcry_cipher_decrypt))
        return PAGECRYPT_ERROR_LIBRARY;
    return api.gcry_cipher_checktag(handle_of(state), tag, TAG_BYTES) ? PAGECRYPT_ERROR_TAG
                                                                      : PAGECRYPT_OK;
}

const implementation_table pagecrypt_gcrypt = {
    .name = "gcrypt",
    .probe = probe,
    .state_bytes = sizeof(gcrypt_state),
    .prepare = prepare,
    .release = release,
    .crypt = {[MODE_XTS] = {encrypt, decrypt},
              [MODE_CTR] = {ctr_crypt, ctr_crypt},
              [MODE_CBC] = {encrypt, decrypt}},
    .seal = gcm_seal,
    .open = gcm_open,
};
#endif
