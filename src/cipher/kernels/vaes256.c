/* VAES, VPCLMULQDQ and AVX2: AMD since Zen 3, Intel since Ice Lake and Alder Lake. Sixteen blocks
 * are in flight, in eight of the sixteen registers, which covers a four-cycle round on two AES
 * units. */
#include "implementation.h"

#ifdef __x86_64__
#include "vector/avx2.h"

#include "modes/kernel.h"

const implementation_table pagecrypt_vaes256 = KERNEL_TABLE("vaes256", pagecrypt_probe_vaes256);
#else
ABSENT_IMPLEMENTATION(pagecrypt_vaes256, "vaes256", "needs an x86-64 CPU");
#endif
