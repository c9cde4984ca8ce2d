/* AES-NI, PCLMULQDQ and SSE4.1: Intel since Westmere, AMD since Bulldozer. Eight to twelve blocks
 * are in flight, one to a register. Eight cover a four-cycle round on two AES units, and twelve
 * leave just enough registers for the keys. */
#include "implementation.h"

#ifdef __x86_64__
#include "vector/sse.h"

#include "modes/kernel.h"

const implementation_table pagecrypt_aesni = KERNEL_TABLE("aesni", pagecrypt_probe_aesni);
#else
ABSENT_IMPLEMENTATION(pagecrypt_aesni, "aesni", "needs an x86-64 CPU");
#endif
