/* The calls on descriptors that pass through the cipher. */
#include "descriptors.h"
#include "libc_calls.h"
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

typedef ssize_t transfer_call(encrypted_file *, const struct iovec *, int, off_t);

static ssize_t at_file_position(transfer_call *transfer, encrypted_file *file,
                                const struct iovec *parts, int count) {
    off_t position = lseek(file->fd, 0, SEEK_CUR);
    ssize_t done = transfer(file, parts, count, position);
    if (done > 0)
        lseek(file->fd, position + done, SEEK_SET);
    return done;
}

EXPORT int openat(int directory_fd, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return descriptor_open(directory_fd, path, flags, mode);
}

EXPORT int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return descriptor_open(AT_FDCWD, path, flags, mode);
}

EXPORT int creat(const char *path, mode_t mode) {
    return descriptor_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

EXPORT int close(int fd) {
    descriptor_forget(fd);
    return NEXT(close)(fd);
}

EXPORT ssize_t pread(int fd, void *buffer, size_t length, off_t offset) {
    encrypted_file *file = descriptor_file(fd);
    return file ? encrypted_read(file, &(struct iovec){buffer, length}, 1, offset)
                : NEXT(pread)(fd, buffer, length, offset);
}

EXPORT ssize_t pwrite(int fd, const void *buffer, size_t length, off_t offset) {
    encrypted_file *file = descriptor_file(fd);
    return file ? encrypted_write(file, &(struct iovec){(void *)buffer, length}, 1, offset)
                : NEXT(pwrite)(fd, buffer, length, offset);
}

EXPORT ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) {
    encrypted_file *file = descriptor_file(fd);
    return file ? encrypted_read(file, parts, count, offset)
                : NEXT(preadv)(fd, parts, count, offset);
}

EXPORT ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
    encrypted_file *file = descriptor_file(fd);
    return file ? encrypted_write(file, parts, count, offset)
                : NEXT(pwritev)(fd, parts, count, offset);
}

EXPORT ssize_t read(int fd, void *buffer, size_t length) {
    encrypted_file *file = descriptor_file(fd);
    return file ? at_file_position(encrypted_read, file, &(struct iovec){buffer, length}, 1)
                : NEXT(read)(fd, buffer, length);
}

EXPORT ssize_t write(int fd, const void *buffer, size_t length) {
    encrypted_file *file = descriptor_file(fd);
    struct iovec part = {(void *)buffer, length};
    return file ? at_file_position(encrypted_write, file, &part, 1)
                : NEXT(write)(fd, buffer, length);
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count) {
    encrypted_file *file = descriptor_file(fd);
    return file ? at_file_position(encrypted_read, file, parts, count)
                : NEXT(readv)(fd, parts, count);
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count) {
    encrypted_file *file = descriptor_file(fd);
    return file ? at_file_position(encrypted_write, file, parts, count)
                : NEXT(writev)(fd, parts, count);
}

EXPORT int ftruncate(int fd, off_t size) {
    encrypted_file *file = descriptor_file(fd);
    return file ? encrypted_resize(file, size, true) : NEXT(ftruncate)(fd, size);
}

EXPORT int truncate(const char *path, off_t size) {
    if (size == 0 || !program_is_served() || path_interpret(path).kind != PATH_ENCRYPTED)
        return NEXT(truncate)(path, size);
    int fd = descriptor_open(AT_FDCWD, path, O_RDWR | O_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int result = ftruncate(fd, size);
    return close(fd) == 0 ? result : -1;
}

/* The zeros that the kernel adds are valid ciphertext in whole units only. */
static int prepare_allocation(int fd, off_t end) {
    encrypted_file *file = descriptor_file(fd);
    if (file == NULL || (file->ragged_end == 0 && end % UNIT_BYTES == 0))
        return 0;
    return encrypted_resize(file, end, false);
}

EXPORT int posix_fallocate(int fd, off_t offset, off_t length) {
    if (prepare_allocation(fd, offset + length) != 0)
        return errno;
    return NEXT(posix_fallocate)(fd, offset, length);
}

EXPORT int fallocate(int fd, int mode, off_t offset, off_t length) {
    if ((mode & ~FALLOC_FL_KEEP_SIZE) != 0 && descriptor_file(fd) != NULL)
        return program_refuse("fallocate in this mode", "write zeros instead");
    if (mode == 0 && prepare_allocation(fd, offset + length) != 0)
        return -1;
    return NEXT(fallocate)(fd, mode, offset, length);
}

/* What a program built with _FORTIFY_SOURCE calls instead of the functions above. */

EXPORT int __open_2(const char *path, int flags) {
    return open(path, flags, 0);
}

EXPORT int __openat_2(int directory_fd, const char *path, int flags) {
    return openat(directory_fd, path, flags, 0);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t length, size_t capacity) {
    if (length > capacity)
        abort();
    return read(fd, buffer, length);
}

EXPORT ssize_t __pread_chk(int fd, void *buffer, size_t length, off_t offset, size_t capacity) {
    if (length > capacity)
        abort();
    return pread(fd, buffer, length, offset);
}

EXPORT_TWIN(open64, open);
EXPORT_TWIN(openat64, openat);
EXPORT_TWIN(creat64, creat);
EXPORT_TWIN(pread64, pread);
EXPORT_TWIN(pwrite64, pwrite);
EXPORT_TWIN(preadv64, preadv);
EXPORT_TWIN(pwritev64, pwritev);
EXPORT_TWIN(ftruncate64, ftruncate);
EXPORT_TWIN(truncate64, truncate);
EXPORT_TWIN(posix_fallocate64, posix_fallocate);
EXPORT_TWIN(fallocate64, fallocate);
EXPORT_TWIN(__open64_2, __open_2);
EXPORT_TWIN(__openat64_2, __openat_2);
EXPORT_TWIN(__pread64_chk, __pread_chk);
