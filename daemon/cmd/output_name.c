#include "cmd/output_name.h"

#include <string.h>
#include <unistd.h>

#include "model/error.h"
#include "opener/launch.h"

char *output_name_expand(const char *pattern, const char *host, int32_t rank, uint32_t pid,
                         GError **error)
{
    g_autoptr(GString) name = g_string_new(NULL);

    for (const char *at = pattern; *at; at++) {
        switch (*at == '%' ? *++at : -1) {
        case -1:
        case '%':
            g_string_append_c(name, *at);
            break;
        case 'h':
            g_string_append(name, host);
            break;
        case 'r':
            g_string_append_printf(name, "%d", rank);
            break;
        case 'p':
            g_string_append_printf(name, "%u", pid);
            break;
        default:
            error_set(error, ERROR_INVALID,
                      "-o %s: after %% comes h (host), r (rank), p (pid) or another %%", pattern);
            return NULL;
        }
    }
    return g_strdup(name->str);
}

int32_t output_name_own_rank(void)
{
    g_autoptr(GString) environment = g_string_new(NULL);
    struct process_facts facts = { .rank = RANK_NONE };

    for (char **variable = environ; *variable; variable++)
        g_string_append_len(environment, *variable, strlen(*variable) + 1);
    launch_read_labels(environment->str, environment->len, &facts);
    return MAX(facts.rank, 0);
}
