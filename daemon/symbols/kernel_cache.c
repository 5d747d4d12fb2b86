#include "symbols/kernel_cache.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/boot.h"
#include "opener/descriptor.h"

#define FILE_NAME "kernel-functions"

/* The functions and their names follow. */
struct header {
    char key[72];
    uint64_t first, last, count, names_bytes;
};

char *kernel_cache_folder(void)
{
    g_autofree char *folder = g_strdup_printf("%s/phasor-%u", g_get_tmp_dir(), geteuid());
    struct stat status;

    mkdir(folder, 0700);
    /* The addresses are a secret, and anyone could have made the folder. */
    return lstat(folder, &status) == 0 && status.st_mode == (S_IFDIR | 0700) &&
                   status.st_uid == geteuid()
               ? g_steal_pointer(&folder)
               : NULL;
}

char *kernel_cache_key(void)
{
    g_autoptr(GRegex) uses = g_regex_new(" [0-9]+ \\S+ Live ", G_REGEX_RAW, 0, NULL);
    g_autofree char *boot = boot_read_id(), *modules = NULL;

    if (!boot)
        return NULL;
    g_file_get_contents("/proc/modules", &modules, NULL, NULL);
    g_autofree char *places = g_regex_replace_literal(uses, modules ?: "", -1, 0, " ", 0, NULL);
    g_autofree char *all = g_strconcat(PHASOR_VERSION, boot, places, NULL);

    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);
}

static bool is_sound(const struct table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        if (table->functions[i].name_offset >= table->names_bytes)
            return false;
    }
    return table->names_bytes && !table->names[table->names_bytes - 1];
}

bool kernel_cache_read(const char *folder, const char *key, struct kernel_names *names)
{
    g_autofree char *path = g_build_filename(folder, FILE_NAME, NULL);
    g_autoptr(FILE) file = fopen(path, "re");
    struct table *table = &names->table;
    struct header header;

    if (!file || fread(&header, sizeof header, 1, file) != 1 ||
        strncmp(header.key, key, sizeof header.key) != 0 || header.count > TABLE_FUNCTIONS_MAX ||
        header.names_bytes > TABLE_NAMES_MAX_BYTES)
        return false;
    *names = (struct kernel_names){ { g_new(struct table_function, header.count), header.count,
                                      g_malloc(header.names_bytes), header.names_bytes },
                                    header.first,
                                    header.last };
    if (fread(table->functions, sizeof *table->functions, table->count, file) == table->count &&
        fread(table->names, 1, table->names_bytes, file) == table->names_bytes && is_sound(table))
        return true;
    table_clear(table);
    return false;
}

void kernel_cache_write(const char *folder, const char *key, const struct kernel_names *names)
{
    const struct table *table = &names->table;
    struct header header = { "", names->first, names->last, table->count, table->names_bytes };
    g_autofree char *path = g_build_filename(folder, FILE_NAME, NULL);
    g_autoptr(GString) bytes = g_string_new(NULL);

    g_strlcpy(header.key, key, sizeof header.key);
    g_string_append_len(bytes, (const char *)&header, sizeof header);
    g_string_append_len(bytes, (const char *)table->functions,
                        table->count * sizeof *table->functions);
    g_string_append_len(bytes, table->names, table->names_bytes);
    g_file_set_contents(path, bytes->str, bytes->len, NULL);
}
