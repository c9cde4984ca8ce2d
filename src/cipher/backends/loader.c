#include "loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

bool pagecrypt_load_library(const char *soname, const library_symbol *symbols,
                            library_status *status) {
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    status->usable = library != NULL;
    for (; status->usable && symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        memcpy(symbols->function_pointer, &address, sizeof address);
        status->usable = address != NULL;
    }
    if (!status->usable)
        snprintf(status->detail, sizeof status->detail, "cannot load %s", dlerror());
    return status->usable;
}
