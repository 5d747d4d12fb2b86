/* Knows the parallel runtimes by the names of their files and functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum runtime {
    RUNTIME_NONE,      /* the program's own code */
    RUNTIME_SYSTEM,    /* the kernel, libc and the like, which work for whoever calls them */
    RUNTIME_TRANSPORT, /* what MPI and OpenSHMEM are built on, and launchers use too */
    RUNTIME_MPI,
    RUNTIME_SHMEM,
    RUNTIME_OPENMP,
    RUNTIME_PTHREAD, /* only its waits */
    RUNTIME_CUDA,    /* the same */
};

enum call {
    CALL_OTHER,
    CALL_NAMED,     /* gives its phase its own name */
    CALL_WORKER,    /* what an OpenMP worker starts in */
    CALL_FORK,      /* starts or ends a parallel region */
    CALL_REGION,    /* does that, and calls its body too */
    CALL_BODY,      /* calls a region's body, and nothing else */
    CALL_TASK,      /* may run tasks */
    CALL_BARRIER,   /* in OpenMP, it may run tasks too */
    CALL_LOCK,      /* acquires one */
    CALL_CONDITION, /* waits for one */
};

/* What a frame means for the frames inside it. */
struct role {
    uint8_t runtime, call;
    bool calls_back; /* unknown code that it calls is the program's, not more of the runtime */
    bool is_kernel;
    bool is_agent;      /* our own code, which leaves all as its caller had it */
    const char *symbol; /* for CALL_NAMED; borrowed */
};

/* Of a file's code in general. */
struct role runtimes_file_role(const char *path);
/* Of a function in such a file, by its symbol as the file spells it. */
struct role runtimes_function_role(struct role file, const char *symbol);

#define RUNTIMES_NAME_BYTES 64

/* The C name of a CALL_NAMED, from any of its bindings' spellings. */
void runtimes_call_name(const char *symbol, char name[RUNTIMES_NAME_BYTES]);
