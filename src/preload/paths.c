#include "paths.h"

#include <stdbool.h>
#include <string.h>

enum { DEEPEST_LAYOUT = 6, WAL_NAME_LENGTH = 24 };

typedef struct {
    const char *start;
    size_t length;
} component;

/* Each layout lists a path's last components. A component is literal, or one of:
 *   #  a number    R  a relation's file    W  a WAL segment    text*  starts with the text
 * The first layout that matches decides. */
static const struct {
    path_kind kind;
    file_class class_of_file;
    const char *components[DEEPEST_LAYOUT + 1];
} layouts[] = {
    {PATH_ENCRYPTED, CLASS_RELATION, {"base", "#", "R"}},
    {PATH_ENCRYPTED, CLASS_RELATION, {"global", "R"}},
    {PATH_ENCRYPTED, CLASS_RELATION, {"global", "pg_control"}},
    {PATH_ENCRYPTED, CLASS_RELATION, {"pg_tblspc", "#", "PG_*", "#", "R"}},
    {PATH_ENCRYPTED, CLASS_WAL, {"pg_wal", "W"}},
    {PATH_ENCRYPTED, CLASS_WAL, {"pg_wal", "xlogtemp.*"}},
    {PATH_ENCRYPTED, CLASS_TEMP, {"base", "pgsql_tmp", "*"}},
    {PATH_ENCRYPTED, CLASS_TEMP, {"base", "pgsql_tmp", "*", "*"}},
    {PATH_ENCRYPTED, CLASS_TEMP, {"pg_tblspc", "#", "PG_*", "pgsql_tmp", "*"}},
    {PATH_ENCRYPTED, CLASS_TEMP, {"pg_tblspc", "#", "PG_*", "pgsql_tmp", "*", "*"}},
    {PATH_ENCRYPTED, CLASS_TEMP, {"pg_replslot", "*", "xid-*"}},
    {PATH_LOOSE_TABLESPACE, CLASS_RELATION, {"PG_*", "#", "R"}},
    {PATH_VERSION_FILE, CLASS_RELATION, {"PG_VERSION"}},
    {PATH_TAR_BACKUP, CLASS_RELATION, {"base.tar*"}},
    {PATH_TAR_BACKUP, CLASS_RELATION, {"pg_wal.tar*"}},
};

static bool starts_with(component name, const char *text, size_t length) {
    return name.length >= length && memcmp(name.start, text, length) == 0;
}

static component after(component name, size_t length) {
    return (component){name.start + length, name.length - length};
}

static bool equals(component name, const char *text) {
    return name.length == strlen(text) && starts_with(name, text, name.length);
}

static bool consists_of(component name, const char *characters) {
    return name.length > 0 && strspn(name.start, characters) >= name.length;
}

/* Such as 16384, 16384_fsm, 16384.2, t3_16384 and, in an incremental backup, INCREMENTAL.16384. */
static bool is_relation(component name) {
    static const char incremental[] = "INCREMENTAL.";
    if (starts_with(name, incremental, sizeof incremental - 1))
        name = after(name, sizeof incremental - 1);
    else if (starts_with(name, "t", 1))
        name = after(name, 1);
    return consists_of(name, "0123456789._fsmvint") && name.start[0] >= '0' && name.start[0] <= '9';
}

static bool is_wal_segment(component name) {
    if (strspn(name.start, "0123456789ABCDEF") != WAL_NAME_LENGTH)
        return false;
    return name.length == WAL_NAME_LENGTH || equals(after(name, WAL_NAME_LENGTH), ".partial");
}

static bool matches(component name, const char *pattern) {
    size_t last = strlen(pattern) - 1;
    if (pattern[last] == '*')
        return starts_with(name, pattern, last);
    if (last > 0)
        return equals(name, pattern);
    if (pattern[0] == '#')
        return consists_of(name, "0123456789");
    return pattern[0] == 'R' ? is_relation(name) : is_wal_segment(name);
}

/* Fills `names` from the end of the path backwards, passing over "." and doubled slashes. */
static size_t last_components(const char *path, component names[DEEPEST_LAYOUT]) {
    size_t count = 0;
    size_t end = strlen(path);
    while (end > 0 && count < DEEPEST_LAYOUT) {
        size_t start = end;
        while (start > 0 && path[start - 1] != '/')
            start--;
        component name = {path + start, end - start};
        if (name.length > 0 && !equals(name, "."))
            names[count++] = name;
        end = start > 0 ? start - 1 : 0;
    }
    return count;
}

/* FNV-1a over the components, last first, each followed by a slash. */
static uint64_t hash_components(const component *names, size_t count) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= names[i].length; j++)
            hash =
                (hash ^ (uint8_t)(j < names[i].length ? names[i].start[j] : '/')) * 0x100000001b3;
    return hash;
}

path_meaning path_interpret(const char *path) {
    component names[DEEPEST_LAYOUT];
    size_t count = last_components(path, names);
    for (size_t i = 0; i < sizeof layouts / sizeof layouts[0]; i++) {
        size_t depth = 1;
        while (layouts[i].components[depth] != NULL)
            depth++;
        bool fits = depth <= count;
        for (size_t j = 0; fits && j < depth; j++)
            fits = matches(names[j], layouts[i].components[depth - 1 - j]);
        if (!fits)
            continue;
        /* A segment keeps its identity when it gains or loses ".partial". */
        if (layouts[i].class_of_file == CLASS_WAL && is_wal_segment(names[0]))
            names[0].length = WAL_NAME_LENGTH;
        return (path_meaning){layouts[i].kind, layouts[i].class_of_file,
                              (size_t)(names[depth - 1].start - path),
                              hash_components(names, depth)};
    }
    return (path_meaning){.kind = PATH_OTHER};
}

const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}
