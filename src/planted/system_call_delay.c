/* A known cost, planted to check that attribution finds it.
 *
 * Preloaded, this spins for $PAGECRYPT_PLANTED_NANOSECONDS before each system call that PostgreSQL
 * makes while it serves queries. Calls that the C library makes for itself, such as the futex
 * behind a semaphore, pass undelayed. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static int64_t delay_nanoseconds;

__attribute__((constructor)) static void read_delay(void) {
    const char *text = getenv("PAGECRYPT_PLANTED_NANOSECONDS");
    delay_nanoseconds = text ? strtoll(text, NULL, 10) : 0;
}

static int64_t now_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void spin(void) {
    const int64_t end = now_nanoseconds() + delay_nanoseconds;
    while (now_nanoseconds() < end) {
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and two lists. */
#define DELAYED(result, name, parameters, arguments)                                               \
    result name parameters {                                                                       \
        static _Atomic(__typeof__(name) *) next;                                                   \
        if (!next)                                                                                 \
            next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        spin();                                                                                    \
        return next arguments;                                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each of these has a twin for programs built with 64-bit offsets. */
#define DELAYED_AT_OFFSET(name, buffer_type, count_type)                                           \
    DELAYED(ssize_t, name, (int f, buffer_type b, count_type n, off_t at), (f, b, n, at))          \
    DELAYED(ssize_t, name##64, (int f, buffer_type b, count_type n, off64_t at), (f, b, n, at))

DELAYED_AT_OFFSET(pread, void *, size_t)
DELAYED_AT_OFFSET(pwrite, const void *, size_t)
DELAYED_AT_OFFSET(preadv, const struct iovec *, int)
DELAYED_AT_OFFSET(pwritev, const struct iovec *, int)
DELAYED(off_t, lseek, (int f, off_t at, int whence), (f, at, whence))
DELAYED(off64_t, lseek64, (int f, off64_t at, int whence), (f, at, whence))
DELAYED(ssize_t, read, (int f, void *b, size_t n), (f, b, n))
DELAYED(ssize_t, write, (int f, const void *b, size_t n), (f, b, n))
DELAYED(ssize_t, recv, (int f, void *b, size_t n, int flags), (f, b, n, flags))
DELAYED(ssize_t, send, (int f, const void *b, size_t n, int flags), (f, b, n, flags))
DELAYED(int, epoll_wait, (int f, struct epoll_event *e, int n, int wait), (f, e, n, wait))
DELAYED(int, poll, (struct pollfd p[], nfds_t n, int wait), (p, n, wait))
DELAYED(int, posix_fadvise, (int f, off_t at, off_t n, int advice), (f, at, n, advice))
DELAYED(int, sync_file_range, (int f, off64_t at, off64_t n, unsigned flags), (f, at, n, flags))
DELAYED(int, fsync, (int f), (f))
DELAYED(int, fdatasync, (int f), (f))
DELAYED(int, close, (int f), (f))
DELAYED(int, kill, (pid_t pid, int number), (pid, number))
DELAYED(pid_t, getppid, (void), ())
