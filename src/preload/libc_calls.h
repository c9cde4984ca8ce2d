/* The C library's own versions of the calls that this library replaces. */
#ifndef PAGECRYPT_PRELOAD_LIBC_CALLS_H
#define PAGECRYPT_PRELOAD_LIBC_CALLS_H

#include <dlfcn.h>
#include <sys/types.h>

_Static_assert(sizeof(long) == 8 && sizeof(off_t) == 8, "each call and its *64 twin must be one");

/* The next definition of `name` after ours. It is looked up on first use, because other libraries'
 * constructors do I/O before ours has run. */
#define NEXT(name)                                                                                 \
    __extension__({                                                                                \
        static __typeof__(&(name)) next_definition;                                                \
        if (__builtin_expect(next_definition == NULL, 0))                                          \
            next_definition = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);                        \
        next_definition;                                                                           \
    })

#define EXPORT __attribute__((visibility("default")))

/* Exports `twin` as another name for our `name`. */
#define EXPORT_TWIN(twin, name) __asm__(".globl " #twin "\n.set " #twin ", " #name)

#endif
