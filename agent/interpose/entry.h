/* Declares a wrapper for either kind of library: the shared one defines the function's own name,
 * and the static one the name that the linker's --wrap turns calls into. */
#pragma once

#include "../order.h"
#include "../phasor_runtime.h"

#ifdef INTERPOSE_STATIC
#define ENTRY_NAME(name) __wrap_##name
#else
#define ENTRY_NAME(name) name
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ENTRY(result, name, parameters)                                                            \
    __attribute__((visibility("default"))) result ENTRY_NAME(name) parameters;                     \
    result ENTRY_NAME(name) parameters
/* NOLINTEND(bugprone-macro-parentheses) */

/* Through a function of this name, the static library tells a preloaded one that the program counts
 * its calls itself. */
#ifdef INTERPOSE_STATIC
#define ENTRY_STAND_BACK(name, action)                                                             \
    __attribute__((weak, visibility("default"))) void name(void);                                  \
    __attribute__((constructor(101))) static void tell_preloaded(void)                             \
    {                                                                                              \
        if (name)                                                                                  \
            (name)();                                                                              \
    }
#else
#define ENTRY_STAND_BACK(name, action)                                                             \
    ENTRY(void, name, (void))                                                                      \
    {                                                                                              \
        action;                                                                                    \
    }
#endif

#define ENTRY_SITE __builtin_return_address(0)
#define ENTRY_LIST(...) __VA_ARGS__
