/* Opening and closing, and which descriptors lead to encrypted files. */
#ifndef PAGECRYPT_PRELOAD_DESCRIPTORS_H
#define PAGECRYPT_PRELOAD_DESCRIPTORS_H

#include "encrypted_file.h"

/* NULL unless `fd` is open on an encrypted file. Safe in a signal handler. */
encrypted_file *descriptor_file(int fd);

/* Like openat. Ends the process if the file's cluster does not go with the key and the cipher. */
int descriptor_open(int directory_fd, const char *path, int flags, mode_t mode);

/* To be called before `fd` is closed or replaced. */
void descriptor_forget(int fd);

#endif
