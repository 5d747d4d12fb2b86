/* Keeps one copy of each name that a program registers, however often it does. */
#include "names.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "order.h"

#define BUCKETS 16384

struct name {
    struct name *next;
    char text[];
};

static struct name *_Atomic buckets[BUCKETS];

const char *names_keep(const char *text)
{
    uint32_t hash = 0;

    if (!text)
        return NULL;
    for (const char *letter = text; *letter; letter++)
        hash = hash * 31 + (uint8_t)*letter;
    for (;;) {
        struct name *first = order_observe(&buckets[hash % BUCKETS]), *name;
        size_t size_bytes = strlen(text) + 1;
        int saved_errno = errno;

        for (name = first; name; name = name->next) {
            if (strcmp(name->text, text) == 0)
                return name->text;
        }
        name = malloc(sizeof *name + size_bytes);
        errno = saved_errno;
        if (!name)
            return NULL;
        name->next = first;
        memcpy(name->text, text, size_bytes);
        if (order_replace(&buckets[hash % BUCKETS], &first, name))
            return name->text;
        free(name);
    }
}
