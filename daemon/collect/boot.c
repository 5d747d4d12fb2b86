#include "collect/boot.h"

#include <glib.h>

char *boot_read_id(void)
{
    char *text = NULL;

    g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
    return text ? g_strchomp(text) : NULL;
}
