#include <pagecrypt.h>

const char *pagecrypt_strerror(int code) {
    switch (code) {
    case PAGECRYPT_OK:
        return "success";
    case PAGECRYPT_ERROR_NULL_ARGUMENT:
        return "a required argument is NULL";
    case PAGECRYPT_ERROR_UNKNOWN_CIPHER:
        return "unknown cipher: use aes-128- or aes-256- followed by xts, ctr, cbc or gcm";
    case PAGECRYPT_ERROR_UNKNOWN_IMPLEMENTATION:
        return "unknown implementation: use openssl, ipsec-mb, gcrypt, portable, aesni, vaes256, "
               "vaes512 or armv8";
    case PAGECRYPT_ERROR_UNAVAILABLE:
        return "the implementation needs a CPU feature or a library that is missing here";
    case PAGECRYPT_ERROR_UNSUPPORTED:
        return "the implementation does not have this mode";
    case PAGECRYPT_ERROR_KEY_LENGTH:
        return "wrong key length: AES-128 takes 16 bytes and AES-256 takes 32, doubled for XTS";
    case PAGECRYPT_ERROR_EQUAL_KEY_HALVES:
        return "the two halves of an XTS key must differ";
    case PAGECRYPT_ERROR_DATA_LENGTH:
        return "wrong data length: XTS takes 16 bytes to 16 MiB, CBC a multiple of 16 bytes, and "
               "GCM at most 2^36 - 32 bytes";
    case PAGECRYPT_ERROR_WRONG_CALL:
        return "wrong call for this key: GCM takes seal and open, other modes encrypt and decrypt";
    case PAGECRYPT_ERROR_TAG:
        return "the GCM tag does not match: the data was altered, or the key or nonce is wrong";
    case PAGECRYPT_ERROR_MEMORY:
        return "out of memory";
    case PAGECRYPT_ERROR_LIBRARY:
        return "the underlying cryptographic library failed";
    default:
        return "unknown error code";
    }
}
