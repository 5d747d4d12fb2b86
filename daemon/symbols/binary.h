/* What has been loaded of one file. A loader's thread fills it in, in two steps. */
#pragma once

#include "symbols/binaries.h"
#include "symbols/debug_file.h"
#include "symbols/locator.h"
#include "symbols/perf_map.h"

enum binary_step {
    BINARY_CLAIMED,
    BINARY_HAS_CODE, /* symbols and call frame information */
    BINARY_COMPLETE, /* and debug information */
};

struct binary {
    int references;
    int step;
    struct share share;
    struct image *image; /* NULL if it could not be read or kept */
    struct code code;
    struct debug_info *debug_info;
    struct locator *locator; /* the locating thread's */
    bool is_transient;       /* not worth keeping once no mapping needs it */
    int64_t used_ns;

    /* The file with its DWARF, while that is not worth reading; and the locating thread's count. */
    struct elf_file *put_off;
    struct stat status;
    int64_t self_ns;

    /* If the file is a perf map. */
    struct perf_map *perf_map;
    int perf_map_fd;

    /* If it stands for one mapping of generated code. */
    uint32_t pid;
    struct binary *names; /* that process's perf map, set once; a reference */
    gssize checked_ns;    /* when that was last read, or looked for */
    int is_being_checked;
};

struct binary *binary_new(struct room *room, uint32_t owner);
struct binary *binary_ref(struct binary *binary);
void binary_unref(void *binary);

static inline bool binary_has(struct binary *binary, enum binary_step step)
{
    return g_atomic_int_get(&binary->step) >= (int)step;
}

/* Takes over the image and the call frame information, either of which may be NULL. */
void binary_publish(struct binary *binary, struct image *image, struct cfi *cfi);

/* Leaves fd open. Returns the file that has its DWARF, with which the second step is due; or NULL.
 * If that can wait, the binary keeps the file instead. */
struct elf_file *binary_load_code(struct binary *binary, int fd, const struct debug_places *places,
                                  bool can_wait);
/* Takes the file over. Given NULL, the binary goes without. */
void binary_load_debug_info(struct binary *binary, struct elf_file *file,
                            const struct debug_places *places);
