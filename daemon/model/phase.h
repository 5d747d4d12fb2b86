/* Phases, as the agents report them. */
#pragma once

#include <stdint.h>

enum phase_origin {
    PHASE_USER,     /* named in the program */
    PHASE_RUNTIME,  /* a wrapped call */
    PHASE_INFERRED, /* a call that a sampled stack shows */
};

/* A phase with the phases around it; NULL is "outside any". Immutable, and shared by threads. */
struct phase_path {
    int references;
    uint64_t serial; /* never reused, unlike its address */
    /* The same in each thread's copy: of its name, and of all its names that are not inferred. */
    uint64_t name_hash, reported_hash;
    struct phase_path *parent;
    enum phase_origin origin;
    char name[];
};

/* Takes a reference to parent. The name may be any bytes, and is made valid UTF-8. */
struct phase_path *phase_path_new(struct phase_path *parent, const char *name,
                                  enum phase_origin origin);
/* Both accept NULL. */
struct phase_path *phase_path_ref(struct phase_path *path);
void phase_path_unref(struct phase_path *path);

/* The kinds of phases, as bits. Where an agent reports one kind, stacks need not give it. */
enum phase_family {
    FAMILY_OWN = 1,
    FAMILY_MPI = 2,
    FAMILY_SHMEM = 4,
    FAMILY_OPENMP = 8,
    FAMILY_LOCK = 16,
};

/* Of the innermost phase; 0 for NULL, and for a call that stacks would never show. */
unsigned phase_path_family(const struct phase_path *path);

/* What one thread added to one of its totals between two readings. */
struct phase_total {
    struct phase_path *path;
    uint32_t tid;        /* 0 for threads that came and went between the readings */
    uint64_t site;       /* the caller's address, or 0 */
    int32_t peer;        /* or -1 */
    uint32_t size_class; /* see layout_size_class() */
    uint64_t calls, wall_ns, self_ns, bytes;
    uint64_t messages;  /* a call may have none, one or several */
    uint64_t nested_ns; /* the part of wall_ns inside another phase with the same site */
    uint64_t began_ns;  /* its latest call, in CLOCK_MONOTONIC_RAW */
};

/* How far one of an agent's totals has been read. Only the reader gives the fields a meaning. */
struct phase_cursor {
    uint64_t agent, entry;
    uint64_t calls, wall_ticks, self_ticks, bytes;
};
