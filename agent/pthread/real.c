/* Finds the next definition of each wrapped function. dlsym() would do, but it may allocate, and
 * the allocator may lock. */
#include "real.h"

#include "../interpose/module.h"

#define REAL_NAME(name) #name,

void *_Atomic real_functions[REAL_COUNT];

static const char *const names[REAL_COUNT] = {
    REAL_FUNCTIONS(REAL_NAME) "pthread_cond_wait",
    "pthread_cond_timedwait",
};

static void *function_in(const struct module *module, enum real_function function)
{
#ifdef REAL_OLD_VERSION
    if (function >= REAL_OLD_WAIT)
        return module_function(module, names[function], REAL_OLD_VERSION);
#endif
    return module_function(module, names[function], NULL);
}

struct search {
    enum real_function function;
    bool *is_past_us;
};

static bool is_next(const struct module *module, const void *wanted)
{
    const struct search *search = wanted;

    if (module_holds(module, names)) {
        *search->is_past_us = true;
        return false;
    }
    return *search->is_past_us && function_in(module, search->function);
}

void *real_find(enum real_function function)
{
    bool is_past_us = false;
    struct search search = { function, &is_past_us };
    struct module module;

    /* The second round is for when a plug-in brought this library, after libc. */
    for (int round = 0; round < 2; round++) {
        if (module_find(is_next, &search, &module)) {
            order_store(&real_functions[function], function_in(&module, function));
            break;
        }
    }
    return order_load(&real_functions[function]);
}

/* Later the search would need the loader's lock, under any of the program's. */
__attribute__((constructor)) static void on_load(void)
{
    for (enum real_function function = 0; function < REAL_COUNT; function++)
        real_find(function);
}
