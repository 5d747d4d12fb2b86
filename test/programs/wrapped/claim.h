/* Lets a program say what each of its calls should be recorded as. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NOBODY (-1)

/* Each process has a file, because launchers mix up the lines of their output. */
static inline void claim(const char *name, int peer, long calls, long bytes)
{
    char path[32];

    snprintf(path, sizeof path, "claims.%d", getpid());
    FILE *file = fopen(path, "a");
    if (!file)
        abort();
    fprintf(file, "%s %d %ld %ld\n", name, peer, calls, bytes);
    fclose(file);
}

#define MOVES(peer, bytes, name, ...) (claim(#name, peer, 1, (long)(bytes)), name(__VA_ARGS__))
#define GIVES(bytes, name, ...) MOVES(NOBODY, bytes, name, __VA_ARGS__)
#define CALL(name, ...) GIVES(0, name, __VA_ARGS__)

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
