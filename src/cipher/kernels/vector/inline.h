/* The modes are written once, over a direction and a number of vectors. Forced inlining and
 * unrolling make both constants, so that their arrays of vectors become registers. */
#ifndef PAGECRYPT_INLINE_H
#define PAGECRYPT_INLINE_H

#include "implementation.h"

#define INLINE static inline __attribute__((always_inline))

/* A fully unrolled loop of at most 16 turns, where `count` is constant only after inlining. */
#define UNROLLED(i, count)                                                                         \
    _Pragma("GCC unroll 16") for (int(i) = 0; (i) < 16; (i)++) if ((i) < (count))

#endif
