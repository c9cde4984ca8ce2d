/* Searched last. A PostgreSQL that was configured against glibc 2.25 or older, as conda-forge's is,
 * includes this header, which later versions folded into locale.h. */
#include <locale.h>
