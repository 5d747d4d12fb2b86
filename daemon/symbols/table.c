/* Chooses among aliases, and searches the functions that remain. */
#include "symbols/table.h"

#include <string.h>

#include "model/search.h"
#include "symbols/by_start.h"

/* How many functions may lie inside another, as second entry points do, before they hide its end.
 */
#define NESTED_MAX 16

void table_propose(GArray *candidates, uint64_t start, uint64_t size_bytes, const char *name,
                   enum table_binding binding)
{
    size_t name_bytes = strnlen(name, TABLE_NAME_MAX_BYTES);
    const char *version = memchr(name, '@', name_bytes);
    struct table_candidate candidate = {
        .start = start,
        .name = name,
        .size_bytes = MIN(size_bytes, UINT32_MAX),
        .name_bytes = version ? (size_t)(version - name) : name_bytes,
        .binding = binding,
    };

    if (candidates->len < TABLE_FUNCTIONS_MAX)
        g_array_append_val(candidates, candidate);
}

int table_compare(const void *a, const void *b)
{
    const struct table_candidate *left = a, *right = b;

    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->size_bytes < right->size_bytes) - (left->size_bytes > right->size_bytes);
}

void table_sort(GArray *candidates)
{
    const struct table_candidate *all = (void *)candidates->data;

    /* The kernel's list is in order unless it has modules. */
    for (guint i = 1; i < candidates->len; i++) {
        if (table_compare(&all[i - 1], &all[i]) > 0) {
            by_start_sort(candidates, table_compare);
            return;
        }
    }
}

/* Lower is better. Being public counts before being global, since C libraries make the name that
 * programmers know a weak alias of their internal one. */
static unsigned rank(const struct table_candidate *candidate)
{
    unsigned underscores = 0;

    while (underscores < MIN(candidate->name_bytes, 3u) && candidate->name[underscores] == '_')
        underscores++;
    return (candidate->binding == TABLE_GUESSED) << 25 | (candidate->binding >= TABLE_LOCAL) << 24 |
           underscores << 20 | candidate->binding << 16 | candidate->name_bytes;
}

static bool is_better(const struct table_candidate *one, const struct table_candidate *other)
{
    if (rank(one) != rank(other))
        return rank(one) < rank(other);
    return memcmp(one->name, other->name, one->name_bytes) < 0;
}

static void drop_aliases(GArray *candidates)
{
    struct table_candidate *all = (void *)candidates->data;
    guint kept = 0;

    for (guint i = 0; i < candidates->len; i++) {
        if (!all[i].size_bytes || !all[i].name_bytes)
            continue;
        if (!kept || table_compare(&all[kept - 1], &all[i]))
            all[kept++] = all[i];
        else if (is_better(&all[i], &all[kept - 1]))
            all[kept - 1] = all[i];
    }
    g_array_set_size(candidates, kept);
}

static const char *suffix_of(const struct table_candidate *candidate)
{
    return candidate->binding == TABLE_STUB ? TABLE_STUB_SUFFIX : "";
}

void table_build(struct table *table, GArray *candidates)
{
    table_sort(candidates);
    drop_aliases(candidates);
    const struct table_candidate *all = (void *)candidates->data;

    *table = (struct table){ 0 };
    while (table->count < candidates->len && table->names_bytes < TABLE_NAMES_MAX_BYTES) {
        const struct table_candidate *next = &all[table->count++];

        table->names_bytes += next->name_bytes + strlen(suffix_of(next)) + 1;
    }
    table->functions = g_new(struct table_function, table->count);
    char *name = table->names = g_malloc(table->names_bytes);

    for (size_t i = 0; i < table->count; i++) {
        table->functions[i] =
            (struct table_function){ all[i].start, all[i].size_bytes, name - table->names };
        name = stpcpy(mempcpy(name, all[i].name, all[i].name_bytes), suffix_of(&all[i])) + 1;
    }
}

void table_clear(struct table *table)
{
    g_free(table->functions);
    g_free(table->names);
}

const struct table_function *table_find(const struct table *table, uint64_t position)
{
    size_t started = SEARCH_FIRST(i, table->count, table->functions[i].start > position);

    for (size_t back = 1; back <= MIN(started, NESTED_MAX + 1); back++) {
        const struct table_function *function = &table->functions[started - back];

        if (position - function->start < function->size_bytes)
            return function;
    }
    return NULL;
}
