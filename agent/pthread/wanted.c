/* Keeps the wrappers quiet in the launchers through which they are preloaded into a program. */
#include "wanted.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "../interpose/module.h"
#include "../order.h"
#include "../preload/variables.h"

static _Atomic enum {
    UNKNOWN,
    WANTED,
    UNWANTED
} verdict;

static bool is_listed(const char *list, const char *name)
{
    for (const char *end;; list = end + 1) {
        end = strchrnul(list, LOCKERS_SEPARATOR[0]);
        if (strlen(name) == (size_t)(end - list) && strncmp(list, name, end - list) == 0)
            return true;
        if (!*end)
            return false;
    }
}

static bool needs(const struct module *module, const void *library)
{
    return module_needs(module, library);
}

static bool is_linked(void)
{
    struct module own, user;

    return module_at((const void *)&verdict, &own) && module_find(needs, &own, &user);
}

static bool is_asked_for(void)
{
    const char *names = getenv(LOCKERS_VARIABLE);

    return !names || is_listed(names, program_invocation_short_name) || is_linked();
}

bool wanted_here(void)
{
    /* A program's earliest locks come before libc knows its environment and its name. */
    if (order_load(&verdict) == UNKNOWN && *program_invocation_name)
        order_store(&verdict, is_asked_for() ? WANTED : UNWANTED);
    return order_load(&verdict) != UNWANTED;
}

void wanted_no_more(void)
{
    order_store(&verdict, UNWANTED);
}

/* Later the search would need the loader's lock, under any of the program's. */
__attribute__((constructor)) static void on_load(void)
{
    wanted_here();
}
