#include "encrypted_file.h"

#include "counters.h"
#include "libc_calls.h"
#include "program.h"

#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* SCRATCH_BYTES is the most that PostgreSQL combines into one relation I/O. */
enum { AES_BYTES = 16, SCRATCH_BYTES = 128 * UNIT_BYTES };

/* Aligned for O_DIRECT. A process pays only for the pages that it touches. */
static _Alignas(4096) uint8_t scratch[SCRATCH_BYTES];

/* Guards `scratch` and the keys. PostgreSQL has one thread a process, so it never waits here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A place in the caller's buffers. */
typedef struct {
    const struct iovec *part;
    size_t used;
} cursor;

static size_t smaller(size_t first, size_t second) {
    return first < second ? first : second;
}

static size_t within_unit(off_t offset) {
    return (size_t)(offset % UNIT_BYTES);
}

static off_t unit_start(off_t offset) {
    return offset - offset % UNIT_BYTES;
}

static bool is_zero(const uint8_t *bytes, size_t length) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* Takes up to `*length` contiguous bytes, and stores how many. At least one must be left. */
static uint8_t *take(cursor *place, size_t *length) {
    while (place->used == place->part->iov_len)
        *place = (cursor){place->part + 1, 0};
    uint8_t *start = (uint8_t *)place->part->iov_base + place->used;
    *length = smaller(*length, place->part->iov_len - place->used);
    place->used += *length;
    return start;
}

static void copy_between(cursor *place, uint8_t *bytes, size_t length, direction way) {
    for (size_t done = 0, step; done < length; done += step) {
        step = length - done;
        uint8_t *callers = take(place, &step);
        memcpy(way == READING ? callers : bytes + done, way == READING ? bytes + done : callers,
               step);
    }
}

static void run_cipher(const encrypted_file *file, direction way, uint64_t block_number,
                       const uint8_t *in, uint8_t *out, size_t length) {
    const uint64_t iv[2] = {htobe64(file->identity), htobe64(block_number)};
    int code = (way == WRITING ? pagecrypt_encrypt : pagecrypt_decrypt)(
        file->key, (const uint8_t *)iv, in, out, length);
    if (code != PAGECRYPT_OK)
        program_stop("choose another cipher", "the cipher failed: %s", pagecrypt_strerror(code));
}

/* Converts the unit at `offset`, of which `length` bytes exist. A prefix of whole AES blocks has
 * the same ciphertext whatever follows it, so bytes after the last whole block get a mask of their
 * own instead of ciphertext stealing. Zeros stay zeros, since a hole must read as such. */
static void convert_unit(const encrypted_file *file, direction way, off_t offset, const uint8_t *in,
                         uint8_t *out, size_t length) {
    if (length >= AES_BYTES && is_zero(in, length)) {
        if (out != in)
            memset(out, 0, length);
        return;
    }
    uint64_t start_nanoseconds = counters_start_cipher();
    size_t whole = length - length % AES_BYTES;
    if (file->key == NULL) {
        if (out != in)
            memcpy(out, in, length);
    } else {
        if (whole > 0)
            run_cipher(file, way, (uint64_t)offset / AES_BYTES, in, out, whole);
        if (whole < length) {
            uint8_t mask[AES_BYTES] = {0};
            run_cipher(file, WRITING, ~(((uint64_t)offset + whole) / AES_BYTES), mask, mask,
                       AES_BYTES);
            for (size_t i = whole; i < length; i++)
                out[i] = in[i] ^ mask[i - whole];
        }
    }
    counters_end_cipher(file->class_of_file, way, length, start_nanoseconds);
}

static void decrypt_units(const encrypted_file *file, off_t offset, uint8_t *bytes, size_t length) {
    for (size_t done = 0; done < length; done += UNIT_BYTES)
        convert_unit(file, READING, offset + (off_t)done, bytes + done, bytes + done,
                     smaller(UNIT_BYTES, length - done));
}

/* `offset` and `length` are whole units. */
static ssize_t load_units(const encrypted_file *file, off_t offset, uint8_t *out, size_t length) {
    ssize_t got = NEXT(pread)(file->fd, out, length, offset);
    if (got > 0)
        decrypt_units(file, offset, out, (size_t)got);
    return got;
}

static ssize_t read_in_place(const encrypted_file *file, const struct iovec *parts, int count,
                             off_t offset) {
    if (count == 1)
        return load_units(file, offset, parts->iov_base, parts->iov_len);
    ssize_t got = NEXT(preadv)(file->fd, parts, count, offset);
    for (ssize_t done = 0; done < got; done += (ssize_t)(parts++)->iov_len)
        decrypt_units(file, offset + done, parts->iov_base,
                      smaller(parts->iov_len, (size_t)(got - done)));
    return got;
}

static ssize_t read_through_scratch(const encrypted_file *file, cursor place, size_t length,
                                    off_t offset) {
    size_t done = 0;
    while (done < length) {
        off_t position = offset + (off_t)done;
        size_t skip = within_unit(position);
        size_t needed = smaller(skip + length - done, SCRATCH_BYTES);
        ssize_t got = load_units(file, unit_start(position), scratch,
                                 (size_t)unit_start((off_t)needed + UNIT_BYTES - 1));
        if (got < 0 && done == 0)
            return -1;
        if (got <= (ssize_t)skip)
            break;
        size_t step = smaller((size_t)got, needed) - skip;
        copy_between(&place, scratch + skip, step, READING);
        done += step;
        if ((size_t)got < needed)
            break;
    }
    return (ssize_t)done;
}

/* A short write could end inside a unit, so it is continued until it fails. */
static int store_scratch(encrypted_file *file, off_t offset, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t put = NEXT(pwrite)(file->fd, scratch + done, length - done, offset + (off_t)done);
        if (put == 0)
            errno = ENOSPC;
        if (put <= 0 && errno != EINTR)
            return -1;
        done += put > 0 ? (size_t)put : 0;
    }
    off_t end = offset + (off_t)length;
    if (end >= file->ragged_end)
        file->ragged_end = within_unit(end) != 0 ? end : 0;
    return 0;
}

/* A short last unit must be filled up before anything is written beyond it. */
static int complete_ragged_unit(encrypted_file *file, off_t next_write) {
    off_t start = unit_start(file->ragged_end);
    if (file->ragged_end == 0 || unit_start(next_write) <= start)
        return 0;
    ssize_t got = load_units(file, start, scratch, UNIT_BYTES);
    if (got < 0)
        return -1;
    if (got == 0 || got == UNIT_BYTES) { /* another process has changed the size meanwhile */
        file->ragged_end = 0;
        return 0;
    }
    memset(scratch + got, 0, UNIT_BYTES - (size_t)got);
    convert_unit(file, WRITING, start, scratch, scratch, UNIT_BYTES);
    return store_scratch(file, start, UNIT_BYTES);
}

/* Puts into `out` the ciphertext of the unit at `offset`, with the caller's bytes in the range
 * [from, to) and the file's around them. Returns its length. */
static ssize_t encrypt_unit(const encrypted_file *file, cursor *place, off_t offset, size_t from,
                            size_t to, uint8_t *out) {
    size_t length = to;
    if (to - from == UNIT_BYTES) {
        cursor beyond = *place;
        size_t contiguous = UNIT_BYTES;
        const uint8_t *in = take(&beyond, &contiguous);
        if (contiguous == UNIT_BYTES) {
            *place = beyond;
            convert_unit(file, WRITING, offset, in, out, UNIT_BYTES);
            return UNIT_BYTES;
        }
    } else {
        ssize_t present = load_units(file, offset, out, UNIT_BYTES);
        if (present < 0)
            return -1;
        if ((size_t)present < from)
            memset(out + present, 0, from - (size_t)present);
        if ((size_t)present > to)
            length = (size_t)present;
    }
    copy_between(place, out + from, to - from, WRITING);
    convert_unit(file, WRITING, offset, out, out, length);
    return (ssize_t)length;
}

/* Writes as much of `length` as one system call takes, and returns how much that was. */
static ssize_t write_chunk(encrypted_file *file, cursor *place, size_t length, off_t offset) {
    size_t skip = within_unit(offset);
    size_t end = smaller(skip + length, SCRATCH_BYTES);
    size_t filled = 0;
    while (filled < end) {
        ssize_t made =
            encrypt_unit(file, place, unit_start(offset) + (off_t)filled, filled == 0 ? skip : 0,
                         smaller(end - filled, UNIT_BYTES), scratch + filled);
        if (made < 0)
            return -1;
        filled += (size_t)made;
    }
    return store_scratch(file, unit_start(offset), filled) == 0 ? (ssize_t)(end - skip) : -1;
}

static ssize_t write_through_scratch(encrypted_file *file, cursor place, size_t length,
                                     off_t offset) {
    if (length > 0 && complete_ragged_unit(file, offset) != 0)
        return -1;
    size_t done = 0;
    while (done < length) {
        ssize_t step = write_chunk(file, &place, length - done, offset + (off_t)done);
        if (step < 0)
            return done > 0 ? (ssize_t)done : -1;
        done += (size_t)step;
    }
    return (ssize_t)done;
}

static ssize_t transfer(encrypted_file *file, direction way, const struct iovec *parts, int count,
                        off_t offset) {
    if (offset < 0 || count < 0) {
        errno = EINVAL;
        return -1;
    }
    size_t length = 0;
    bool whole_units = within_unit(offset) == 0;
    for (int i = 0; i < count; i++) {
        length += parts[i].iov_len;
        whole_units = whole_units && parts[i].iov_len % UNIT_BYTES == 0;
    }
    counters_add_call(file->class_of_file, way);
    pthread_mutex_lock(&lock);
    ssize_t result;
    if (way == WRITING)
        result = write_through_scratch(file, (cursor){parts, 0}, length, offset);
    else if (whole_units)
        result = read_in_place(file, parts, count, offset);
    else
        result = read_through_scratch(file, (cursor){parts, 0}, length, offset);
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t encrypted_read(encrypted_file *file, const struct iovec *parts, int count, off_t offset) {
    return transfer(file, READING, parts, count, offset);
}

ssize_t encrypted_write(encrypted_file *file, const struct iovec *parts, int count, off_t offset) {
    return transfer(file, WRITING, parts, count, offset);
}

int encrypted_resize(encrypted_file *file, off_t size, bool may_shrink) {
    if (may_shrink && within_unit(size) == 0 && file->ragged_end == 0)
        return NEXT(ftruncate)(file->fd, size);
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return -1;
    uint8_t kept[UNIT_BYTES] = {0};
    if (size > status.st_size)
        return encrypted_write(file, &(struct iovec){kept, 1}, 1, size - 1) < 0 ? -1 : 0;
    if (!may_shrink)
        return 0;
    struct iovec last_unit = {kept, size > 0 ? within_unit(size) : 0};
    if (encrypted_read(file, &last_unit, 1, size - (off_t)last_unit.iov_len) < 0 ||
        NEXT(ftruncate)(file->fd, unit_start(size)) != 0)
        return -1;
    file->ragged_end = 0;
    return encrypted_write(file, &last_unit, 1, unit_start(size)) < 0 ? -1 : 0;
}

int encrypted_convert(encrypted_file *file, const pagecrypt_key *key, uint64_t identity) {
    encrypted_file renamed = *file;
    renamed.key = key;
    renamed.identity = identity;
    uint8_t unit[UNIT_BYTES];
    for (off_t offset = 0;; offset += UNIT_BYTES) {
        ssize_t got = encrypted_read(file, &(struct iovec){unit, UNIT_BYTES}, 1, offset);
        if (got <= 0)
            return got < 0 ? -1 : fsync(file->fd);
        if (offset == 0 && is_zero(unit, (size_t)got))
            return 0;
        if (encrypted_write(&renamed, &(struct iovec){unit, (size_t)got}, 1, offset) != got)
            return -1;
    }
}
