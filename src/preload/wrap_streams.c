/* stdio makes its system calls where they cannot be replaced, so an encrypted file gets a stream
 * that calls our read and write. pg_basebackup writes its files this way. */
#include "descriptors.h"
#include "libc_calls.h"
#include "program.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int fd_of(void *file) {
    return ((encrypted_file *)file)->fd;
}

static ssize_t read_stream(void *file, char *buffer, size_t length) {
    return read(fd_of(file), buffer, length);
}

static ssize_t write_stream(void *file, const char *buffer, size_t length) {
    ssize_t written = write(fd_of(file), buffer, length);
    return written < 0 ? 0 : written;
}

static int seek_stream(void *file, off64_t *offset, int whence) {
    *offset = lseek(fd_of(file), *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int close_stream(void *file) {
    return close(fd_of(file));
}

static int open_flags(const char *mode) {
    int flags = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    if (mode[0] != 'r')
        flags |= O_CREAT | (mode[0] == 'a' ? O_APPEND : O_TRUNC);
    return flags | (strchr(mode, 'x') ? O_EXCL : 0) | (strchr(mode, 'e') ? O_CLOEXEC : 0);
}

EXPORT FILE *fdopen(int fd, const char *mode) {
    encrypted_file *file = descriptor_file(fd);
    cookie_io_functions_t calls = {read_stream, write_stream, seek_stream, close_stream};
    return file ? fopencookie(file, mode, calls) : NEXT(fdopen)(fd, mode);
}

EXPORT FILE *fopen(const char *path, const char *mode) {
    if (!program_is_served() || path_interpret(path).kind == PATH_OTHER)
        return NEXT(fopen)(path, mode);
    int fd = descriptor_open(AT_FDCWD, path, open_flags(mode), 0666);
    FILE *stream = fd >= 0 ? fdopen(fd, mode) : NULL;
    if (fd >= 0 && stream == NULL)
        close(fd);
    return stream;
}

EXPORT_TWIN(fopen64, fopen);
