/* A sorted table of functions, made from the candidates that a loader finds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Functions beyond the first two limits stay nameless, and longer names are cut. */
#define TABLE_FUNCTIONS_MAX (4 << 20)
#define TABLE_NAMES_MAX_BYTES (256 << 20)
#define TABLE_NAME_MAX_BYTES 1024

#define TABLE_STUB_SUFFIX "@plt"

enum table_binding {
    TABLE_GLOBAL,
    TABLE_WEAK,
    TABLE_LOCAL,
    TABLE_STUB,    /* jumps to the function of that name */
    TABLE_GUESSED, /* gives way to any other */
};

struct table_candidate {
    uint64_t start;
    const char *name; /* borrowed until table_build() returns */
    uint32_t size_bytes;
    uint16_t name_bytes;
    uint8_t binding;
};

struct table_function {
    uint64_t start;
    uint32_t size_bytes;
    uint32_t name_offset;
};

struct table {
    struct table_function *functions;
    size_t count;
    char *names;
    size_t names_bytes;
};

/* Appends a struct table_candidate. Its name ends at a zero byte or where its version starts. */
void table_propose(GArray *candidates, uint64_t start, uint64_t size_bytes, const char *name,
                   enum table_binding binding);
/* Orders candidates by start, an outer function before one that starts with it. */
int table_compare(const void *a, const void *b);
void table_sort(GArray *candidates);
/* Keeps the best name of each function, and no candidate without a size or a name. */
void table_build(struct table *table, GArray *candidates);
void table_clear(struct table *table);

/* The innermost function that covers the position, or NULL. */
const struct table_function *table_find(const struct table *table, uint64_t position);
