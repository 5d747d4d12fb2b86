#include "model/process_facts.h"

#include <glib.h>

bool process_name_is_shell(const char *name)
{
    static const char *const shells[] = { "bash",  "sh",      "dash",  "zsh", "tcsh",
                                          "csh",   "fish",    "ksh",   "ash", "mksh",
                                          "ksh93", "bsd-csh", "rbash", NULL };

    return g_strv_contains(shells, name);
}
