/* Loads a library on first use. Linking instead would slow the start of every process that preloads
 * libpagecrypt, and would force our libcrypto on a PostgreSQL that was built with another. */
#ifndef PAGECRYPT_LOADER_H
#define PAGECRYPT_LOADER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool usable;
    char detail[256]; /* the version, or why the library is not usable */
} library_status;

typedef struct {
    const char *name;
    void *function_pointer; /* where its address goes */
} library_symbol;

/* For a list of functions, these give the members of a struct named `api` and their symbols. */
#define API_MEMBER(function) __typeof__(function) *(function);
#define API_SYMBOL(function) {#function, &api.function},

#define TEXT_OF(number) #number
#define SONAME(library, version) library ".so." TEXT_OF(version)

/* Resolves `symbols`, which end with a NULL name. Sets `status->usable`, and on failure `detail`.
 */
bool pagecrypt_load_library(const char *soname, const library_symbol *symbols,
                            library_status *status);

#endif
