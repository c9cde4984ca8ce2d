/* Finds ciphers and implementations by name. */
#ifndef PAGECRYPT_REGISTRY_H
#define PAGECRYPT_REGISTRY_H

#include "implementation.h"

/* NULL for an unknown name. */
const cipher_spec *pagecrypt_find_cipher(const char *name);

/* The named implementation, or for NULL the fastest, if it can run `mode` here. */
int pagecrypt_choose(const char *name, cipher_mode mode, const implementation_table **chosen);

#endif
