/* The evaluator against plain C arithmetic, and against damaged requests. Most useful under the
 * sanitizers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "evaluator.h"
#include "pagecrypt.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                          \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

enum { MOST_KEYS = 40, ROUNDS = 2000, VALUE_BYTES = COLUMN_OVERHEAD_BYTES + 4 };

static const uint8_t secret[COLUMN_KEY_BYTES] = {1, 2, 3};
static pagecrypt_key *key;
static struct evaluator *evaluator;
static unsigned seed = 1;

static uint8_t request[sizeof(struct column_request) + (MOST_KEYS + 1) * (4 + VALUE_BYTES)];
static size_t request_length;

static int draw(int bound) {
    return rand_r(&seed) % bound;
}

static void make_request(enum column_operation operation, const int *integers, int count) {
    request_length = sizeof(struct column_request);
    for (int i = 0; i < count; i++) {
        const uint32_t length = VALUE_BYTES;
        const uint32_t bits = (uint32_t)integers[i];
        const uint8_t plain[] = {bits >> 24, bits >> 16, bits >> 8, bits};
        uint8_t *value = request + request_length + sizeof length;
        memcpy(request + request_length, &length, sizeof length);
        value[0] = COLUMN_INT4;
        memset(value + 1, i, COLUMN_NONCE_BYTES);
        uint8_t *ciphertext = value + 1 + COLUMN_NONCE_BYTES;
        REQUIRE(pagecrypt_seal(key, value + 1, value, 1, plain, ciphertext, 4, ciphertext + 4) ==
                0);
        request_length += sizeof length + length;
    }
    const struct column_request header = {request_length, COLUMN_PROTOCOL_VERSION, operation,
                                          COLUMN_INT8};
    memcpy(request, &header, sizeof header);
}

/* From a copy of exactly its size, so that reading past the end is caught. */
static struct column_reply answer(size_t length) {
    uint8_t *copy = malloc(length ? length : 1);
    REQUIRE(copy);
    memcpy(copy, request, length);
    struct column_reply reply;
    evaluator_answer(evaluator, copy, length, &reply);
    free(copy);
    return reply;
}

static void locating_agrees_with_comparing_each_key(void) {
    for (int round = 0; round < ROUNDS; round++) {
        const int count = 1 + draw(MOST_KEYS);
        const int step = draw(2) ? 1 : -1;
        int integers[MOST_KEYS + 1] = {draw(50) - 25, -10 * step};
        for (int i = 2; i <= count; i++) {
            integers[i] = integers[i - 1] + step * draw(3);
        }
        make_request(COLUMN_LOCATE, integers, count + 1);
        const struct column_reply reply = answer(request_length);
        REQUIRE(reply.status == COLUMN_OK);
        for (uint32_t rank = 0; rank < (uint32_t)count; rank++) {
            const int expected =
                (integers[rank + 1] > integers[0]) - (integers[rank + 1] < integers[0]);
            REQUIRE(reply.order * ((rank >= reply.first_beyond) - (rank < reply.first_equal)) ==
                    expected);
        }
    }
}

static void no_flipped_bit_or_cut_gives_an_answer(void) {
    make_request(COLUMN_COMPARE, (const int[]){-7, 7}, 2);
    REQUIRE(answer(request_length).order == -1);
    for (size_t bit = 8 * sizeof(struct column_request); bit < 8 * request_length; bit++) {
        request[bit / 8] ^= 1U << bit % 8;
        REQUIRE(answer(request_length).status != COLUMN_OK);
        request[bit / 8] ^= 1U << bit % 8;
    }
    for (uint32_t length = 0; length < request_length; length++) {
        memcpy(request, &length, sizeof length);
        REQUIRE(answer(length).status != COLUMN_OK);
    }
}

static void every_header_gets_a_reply(void) {
    for (int count = 0; count <= 3; count++) {
        make_request(COLUMN_ADD, (const int[]){1, 2, 3}, count);
        for (int operation = 0; operation <= COLUMN_LOCATE + 1; operation++) {
            for (int kind = 0; kind <= UINT8_MAX; kind++) {
                request[offsetof(struct column_request, operation)] = operation;
                request[offsetof(struct column_request, result_kind)] = kind;
                const bool sensible =
                    (operation == COLUMN_COMPARE && count == 2) ||
                    (operation == COLUMN_LOCATE && count >= 2) ||
                    (operation == COLUMN_ADD && (kind == 0x11 || kind == 0x12 || kind == 0x1f));
                REQUIRE(answer(request_length).status ==
                        (sensible ? COLUMN_OK : COLUMN_BAD_REQUEST));
            }
        }
    }
}

int main(void) {
    REQUIRE(pagecrypt_key_new(&key, "aes-256-gcm", NULL, secret, sizeof secret) == 0);
    evaluator = evaluator_new(secret);
    REQUIRE(evaluator);
    locating_agrees_with_comparing_each_key();
    no_flipped_bit_or_cut_gives_an_answer();
    every_header_gets_a_reply();
    evaluator_free(evaluator);
    pagecrypt_key_free(key);
    return EXIT_SUCCESS;
}
