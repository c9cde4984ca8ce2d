/* VAES, VPCLMULQDQ and AVX-512 (F, BW, VL): AMD since Zen 4, Intel since Ice Lake. Eight to sixteen
 * registers of four blocks are in flight. Eight cover a four-cycle round on Zen 5's two full-width
 * AES units, and sixteen absorb its stalls. On other cores, XTS and CTR use eight. */
#include "implementation.h"

#ifdef __x86_64__
#include "vector/avx512.h"

#include "modes/kernel.h"

const implementation_table pagecrypt_vaes512 = KERNEL_TABLE("vaes512", pagecrypt_probe_vaes512);
#else
ABSENT_IMPLEMENTATION(pagecrypt_vaes512, "vaes512", "needs an x86-64 CPU");
#endif
