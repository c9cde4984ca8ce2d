/* The AES instructions that `length` bytes need, and nothing else: no load, store or XOR. No mode
 * can be faster. Compiled once for each kernel, with its vector header. */
#include VECTOR_HEADER

enum { CHAINS = 8 };

void ROUNDS_ALONE(uint8_t *page, size_t length, int rounds) {
    vector v[CHAINS], key = vector_load(page);
    UNROLLED(i, CHAINS)
        v[i] = vector_load(page + (i + 1) * sizeof(vector));
    for (size_t turns = length / sizeof v * (size_t)rounds; turns > 0; turns--) {
        UNROLLED(i, CHAINS) {
            v[i] = vector_round(v[i], key, ENCRYPT);
            PIN(v[i]);
        }
    }
    UNROLLED(i, CHAINS)
        vector_store(page + length - (i + 1) * sizeof(vector), v[i]);
}
