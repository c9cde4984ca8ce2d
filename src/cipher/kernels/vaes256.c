/* VAES, VPCLMULQDQ and AVX2: AMD since Zen 3, Intel since Ice Lake and Alder Lake. Eight to twelve
 * registers of two blocks are in flight. Eight cover a four-cycle round on two AES units, and
 * twelve leave just enough registers for the keys. */
#include "implementation.h"

#ifdef __x86_64__
#include "vector/avx2.h"

#include "modes/kernel.h"

const implementation_table pagecrypt_vaes256 = KERNEL_TABLE("vaes256", pagecrypt_probe_vaes256);
#else
ABSENT_IMPLEMENTATION(pagecrypt_vaes256, "vaes256", "needs an x86-64 CPU");
#endif
