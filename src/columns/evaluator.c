#include "evaluator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "clock.h"
#include "pagecrypt.h"

__extension__ typedef __int128 wide_integer;
__extension__ typedef unsigned __int128 wide_unsigned;

enum { NONCES_PER_REFILL = 21 }; /* getrandom never cuts short a read of up to 256 bytes */

struct buffer {
    void *memory;
    size_t capacity;
};

struct evaluator {
    pagecrypt_key *key;
    struct buffer operands; /* of struct column_value */
    struct buffer plaintexts[2];
    uint8_t nonces[NONCES_PER_REFILL][COLUMN_NONCE_BYTES];
    size_t nonces_left;
    enum column_status
        status; /* the first failure of the current request; once set, results are meaningless */
};

struct plaintext {
    uint8_t kind;
    const uint8_t *bytes;
    size_t length;
};

static void fail(struct evaluator *evaluator, enum column_status status) {
    if (evaluator->status == COLUMN_OK) {
        evaluator->status = status;
    }
}

/* Does not keep the contents. */
static void *reserve(struct evaluator *evaluator, struct buffer *buffer, size_t bytes) {
    if (buffer->capacity <= bytes) {
        free(buffer->memory);
        buffer->memory = malloc(bytes + 1);
        buffer->capacity = buffer->memory ? bytes + 1 : 0;
    }
    if (!buffer->memory) {
        fail(evaluator, COLUMN_NO_RESOURCES);
    }
    return buffer->memory;
}

/* The result lives until `slot` is used again. It is empty on failure. */
static struct plaintext open_value(struct evaluator *evaluator, struct column_value value,
                                   size_t slot) {
    const struct plaintext nothing = {0, (const uint8_t *)"", 0};
    if (!column_is_well_formed(value)) {
        fail(evaluator, COLUMN_NOT_AUTHENTIC);
        return nothing;
    }
    const size_t length = value.length - COLUMN_OVERHEAD_BYTES;
    const uint8_t *nonce = value.bytes + 1;
    const uint8_t *ciphertext = nonce + COLUMN_NONCE_BYTES;
    uint8_t *bytes = reserve(evaluator, &evaluator->plaintexts[slot], length);
    if (!bytes || pagecrypt_open(evaluator->key, nonce, value.bytes, 1, ciphertext, bytes, length,
                                 ciphertext + length)) {
        fail(evaluator, COLUMN_NOT_AUTHENTIC);
        return nothing;
    }
    return (struct plaintext){value.bytes[0], bytes, length};
}

static wide_integer integer_of(struct plaintext plaintext) {
    wide_unsigned bits =
        plaintext.length > 0 && plaintext.bytes[0] > INT8_MAX ? ~(wide_unsigned)0 : 0;
    for (size_t i = 0; i < plaintext.length; i++) {
        bits = bits << 8 | plaintext.bytes[i];
    }
    return (wide_integer)bits;
}

static void seal_integer(struct evaluator *evaluator, uint8_t kind, wide_integer integer,
                         uint8_t *value) {
    const size_t length = column_integer_bytes(kind);
    uint8_t bytes[COLUMN_SUBTOTAL_BYTES];
    for (size_t i = 0; i < length; i++) {
        bytes[length - 1 - i] = (uint8_t)((wide_unsigned)integer >> (8 * i));
    }
    if (integer_of((struct plaintext){kind, bytes, length}) != integer) {
        fail(evaluator, COLUMN_OUT_OF_RANGE);
        return;
    }
    if (evaluator->nonces_left == 0) {
        if (getrandom(evaluator->nonces, sizeof evaluator->nonces, 0) !=
            (ssize_t)sizeof evaluator->nonces) {
            fail(evaluator, COLUMN_NO_RESOURCES);
            return;
        }
        evaluator->nonces_left = NONCES_PER_REFILL;
    }
    uint8_t *nonce = value + 1;
    uint8_t *ciphertext = nonce + COLUMN_NONCE_BYTES;
    value[0] = kind;
    memcpy(nonce, evaluator->nonces[--evaluator->nonces_left], COLUMN_NONCE_BYTES);
    if (pagecrypt_seal(evaluator->key, nonce, value, 1, bytes, ciphertext, length,
                       ciphertext + length)) {
        fail(evaluator, COLUMN_NO_RESOURCES);
    }
}

/* The sign of `value` minus `other`, which must lie in slot 0. Text is ordered by its bytes. */
static int compare_with(struct evaluator *evaluator, struct column_value value,
                        struct plaintext other) {
    const struct plaintext own = open_value(evaluator, value, 1);
    if (own.kind != other.kind) {
        fail(evaluator, COLUMN_BAD_REQUEST);
        return 0;
    }
    if (own.kind != COLUMN_TEXT) {
        const wide_integer left = integer_of(own);
        const wide_integer right = integer_of(other);
        return (left > right) - (left < right);
    }
    const int order =
        memcmp(own.bytes, other.bytes, own.length < other.length ? own.length : other.length);
    return order ? (order > 0) - (order < 0)
                 : (own.length > other.length) - (own.length < other.length);
}

static int compare(struct evaluator *evaluator, struct column_value left,
                   struct column_value right) {
    return compare_with(evaluator, left, open_value(evaluator, right, 0));
}

static void add(struct evaluator *evaluator, const struct column_value *terms, size_t count,
                uint8_t result_kind, struct column_reply *reply) {
    wide_integer total = 0;
    for (size_t i = 0; i < count && evaluator->status == COLUMN_OK; i++) {
        const struct plaintext term = open_value(evaluator, terms[i], 0);
        if (term.kind == COLUMN_TEXT) {
            fail(evaluator, COLUMN_BAD_REQUEST);
        } else if (__builtin_add_overflow(total, integer_of(term), &total)) {
            fail(evaluator, COLUMN_OUT_OF_RANGE);
        }
    }
    if (evaluator->status == COLUMN_OK) {
        seal_integer(evaluator, result_kind, total, reply->value);
    }
}

/* Decrypts only what two binary searches touch. The first also narrows the second. */
static void locate(struct evaluator *evaluator, struct column_value probe_value,
                   const struct column_value *sorted, uint32_t count, struct column_reply *reply) {
    const int direction = compare(evaluator, sorted[0], sorted[count - 1]) > 0 ? -1 : 1;
    const struct plaintext probe = open_value(evaluator, probe_value, 0);
    uint32_t low = 0;
    uint32_t high = count;
    uint32_t known_beyond = count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const int order = direction * compare_with(evaluator, sorted[middle], probe);
        if (order < 0) {
            low = middle + 1;
        } else {
            high = middle;
            known_beyond = order > 0 ? middle : known_beyond;
        }
    }
    reply->order = direction;
    reply->first_equal = low;
    for (high = known_beyond; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (compare_with(evaluator, sorted[middle], probe) == 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    reply->first_beyond = low;
}

/* Fills `evaluator->operands` and returns their number. */
static uint32_t split_operands(struct evaluator *evaluator, const uint8_t *bytes, size_t length) {
    const size_t most = length / (sizeof(uint32_t) + COLUMN_OVERHEAD_BYTES);
    struct column_value *operands =
        reserve(evaluator, &evaluator->operands, most * sizeof *operands);
    uint32_t count = 0;
    while (operands && length >= sizeof(uint32_t)) {
        uint32_t operand_length = 0;
        memcpy(&operand_length, bytes, sizeof operand_length);
        if (operand_length > length - sizeof operand_length) {
            break;
        }
        if (operand_length < COLUMN_OVERHEAD_BYTES) {
            fail(evaluator, COLUMN_NOT_AUTHENTIC);
            break;
        }
        operands[count++] = (struct column_value){bytes + sizeof operand_length, operand_length};
        bytes += sizeof operand_length + operand_length;
        length -= sizeof operand_length + operand_length;
    }
    if (length > 0) {
        fail(evaluator, COLUMN_BAD_REQUEST);
    }
    return count;
}

static void dispatch(struct evaluator *evaluator, const uint8_t *request, size_t length,
                     struct column_reply *reply) {
    struct column_request header = {0};
    if (length >= sizeof header) {
        memcpy(&header, request, sizeof header);
    }
    if (header.version != COLUMN_PROTOCOL_VERSION || header.length != length) {
        fail(evaluator, COLUMN_BAD_REQUEST);
        return;
    }
    const uint32_t count =
        split_operands(evaluator, request + sizeof header, length - sizeof header);
    const struct column_value *operands = evaluator->operands.memory;
    if (evaluator->status != COLUMN_OK) {
        return;
    }
    if (header.operation == COLUMN_COMPARE && count == 2) {
        reply->order = compare(evaluator, operands[0], operands[1]);
    } else if (header.operation == COLUMN_ADD && column_integer_bytes(header.result_kind) > 0) {
        add(evaluator, operands, count, header.result_kind, reply);
    } else if (header.operation == COLUMN_LOCATE && count >= 2) {
        locate(evaluator, operands[0], operands + 1, count - 1, reply);
    } else {
        fail(evaluator, COLUMN_BAD_REQUEST);
    }
}

void evaluator_answer(struct evaluator *evaluator, const uint8_t *request, size_t length,
                      struct column_reply *reply) {
    const uint64_t start_nanoseconds = monotonic_nanoseconds();
    memset(reply, 0, sizeof *reply);
    evaluator->status = COLUMN_OK;
    dispatch(evaluator, request, length, reply);
    if (evaluator->status != COLUMN_OK) {
        memset(reply, 0, sizeof *reply);
        reply->status = evaluator->status;
    }
    reply->evaluation_nanoseconds = monotonic_nanoseconds() - start_nanoseconds;
}

const char *evaluator_read_key(const char *path, uint8_t secret[COLUMN_KEY_BYTES]) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return strerror(errno);
    }
    uint8_t surplus = 0;
    const bool exact =
        read(file, secret, COLUMN_KEY_BYTES) == COLUMN_KEY_BYTES && read(file, &surplus, 1) == 0;
    close(file);
    return exact ? NULL : "it must hold exactly 32 bytes";
}

struct evaluator *evaluator_new(const uint8_t secret[COLUMN_KEY_BYTES]) {
    struct evaluator *evaluator = calloc(1, sizeof *evaluator);
    if (evaluator &&
        pagecrypt_key_new(&evaluator->key, "aes-256-gcm", NULL, secret, COLUMN_KEY_BYTES)) {
        free(evaluator);
        return NULL;
    }
    return evaluator;
}

void evaluator_free(struct evaluator *evaluator) {
    if (evaluator) {
        pagecrypt_key_free(evaluator->key);
        free(evaluator->operands.memory);
        free(evaluator->plaintexts[0].memory);
        free(evaluator->plaintexts[1].memory);
        free(evaluator);
    }
}
