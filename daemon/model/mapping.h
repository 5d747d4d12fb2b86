/* Executable memory of a process. Samples keep it alive after the process has dropped it. */
#pragma once

#include <glib.h>

#include "model/process_facts.h"

#define MAPPING_KERNEL "[kernel]"
#define MAPPING_VDSO "[vdso]"

struct mapping {
    int references;
    uint64_t serial; /* never reused, unlike its address */
    uint64_t start, end, offset_bytes;
    uint64_t device, inode;
    int64_t seen_ns;       /* since the Unix epoch; it was made no later than this */
    uint64_t requested_ns; /* the collector's own: when its file was asked for, or 0 */
    /* What the symbols stage found for it, set once. */
    void *binding;
    GDestroyNotify release_binding;
    int is_found; /* atomic: its binding is a file, which holds for any process that has it */
    char path[];
};

struct mapping *mapping_new(const struct mapping_facts *facts, int64_t seen_ns);
/* The same memory in a forked child that was running at that time, with nothing found yet. */
struct mapping *mapping_inherit(const struct mapping *mapping, int64_t time_ns);
/* Both accept NULL. */
struct mapping *mapping_ref(struct mapping *mapping);
void mapping_unref(struct mapping *mapping);

/* Whether its path is one that the kernel gives to memory with an inode but no file on disk. */
bool mapping_is_named_memory(const struct mapping *mapping);
