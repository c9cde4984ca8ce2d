/* What a path says about a file. Pure: nothing here touches the disk. */
#ifndef PAGECRYPT_PRELOAD_PATHS_H
#define PAGECRYPT_PRELOAD_PATHS_H

#include <stddef.h>
#include <stdint.h>

/* The order is that of the counters file. */
typedef enum { CLASS_RELATION, CLASS_WAL, CLASS_TEMP, CLASS_COUNT } file_class;

typedef enum {
    PATH_OTHER,
    PATH_ENCRYPTED,
    PATH_VERSION_FILE,     /* stays clear, but programs open it before they write anything */
    PATH_LOOSE_TABLESPACE, /* a relation not reached through pg_tblspc: its cluster is unknown */
    PATH_TAR_BACKUP
} path_kind;

typedef struct {
    path_kind kind;
    file_class class_of_file;
    size_t root_length; /* this many characters name the data directory; 0 for the current one */
    uint64_t identity;  /* depends only on the part of the path inside the data directory */
} path_meaning;

path_meaning path_interpret(const char *path);

/* The part after the last slash. */
const char *path_file_name(const char *path);

#endif
