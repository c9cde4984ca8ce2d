/* The ARMv8 AES and PMULL instructions. Eight to sixteen blocks are in flight, one to a register.
 * Eight cover a two-cycle round on four AES units. */
#include "implementation.h"

#ifdef __aarch64__
#include "vector/neon.h"

#include "modes/kernel.h"

const implementation_table pagecrypt_armv8 = KERNEL_TABLE("armv8", pagecrypt_probe_armv8);
#else
ABSENT_IMPLEMENTATION(pagecrypt_armv8, "armv8", "needs an ARMv8 CPU");
#endif
