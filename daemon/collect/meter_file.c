#include "collect/meter_file.h"

#include <string.h>

#include "opener/descriptor.h"

#define ATTRIBUTE_BYTES 4096
/* A pipe in a meter's place must not hold the call up. */
#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

char *meter_file_text(const struct meter_site *site, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(site->sys_root, dir, name, NULL);
    g_auto(Descriptor) fd = open(path, OPEN_FLAGS);
    char text[ATTRIBUTE_BYTES];
    ssize_t size_bytes = fd < 0 ? -1 : pread(fd, text, sizeof text - 1, 0);

    text[MAX(size_bytes, 0)] = '\0';
    return *g_strstrip(text) ? g_utf8_make_valid(text, -1) : NULL;
}

uint64_t meter_file_number(const struct meter_site *site, const char *dir, const char *name,
                           uint64_t otherwise)
{
    g_autofree char *text = meter_file_text(site, dir, name);
    guint64 value;

    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, &value, NULL) ? value
                                                                                      : otherwise;
}

bool meter_file_exists(const struct meter_site *site, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(site->sys_root, dir, name, NULL);

    return access(path, F_OK) == 0;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *meter_file_list(const struct meter_site *site, const char *dir, const char *pattern)
{
    g_autofree char *path = g_build_filename(site->sys_root, dir, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    g_autoptr(GRegex) regex =
        listing ? g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL) : NULL;
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_regex_match(regex, name, 0, NULL))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    return names;
}

uint64_t meter_file_hash_names(const struct meter_site *site, const char *dir)
{
    g_autofree char *path = g_build_filename(site->sys_root, dir, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    uint64_t sum = 0;

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        sum += g_str_hash(name);
    return sum;
}

int meter_file_open_path(struct meter_site *site, const char *path)
{
    g_autofree char *whole = g_build_filename(site->sys_root, path, NULL);
    int fd = or_errno(open(whole, OPEN_FLAGS));

    if (fd == -EACCES) {
        fd = opener_open_meter(meter_site_lock(site), path);
        meter_site_unlock(site);
    }
    return fd;
}

int meter_file_read_line(int fd, bool *has_newline, uint64_t *value, char rest[METER_TEXT_BYTES])
{
    char text[METER_TEXT_BYTES], *end;
    struct stat status;
    int size_bytes;

    /* A zone that went with its package's last CPU comes back as another file. */
    if (fstat(fd, &status) < 0 || !status.st_nlink)
        return -ENOENT;
    size_bytes = or_errno(pread(fd, text, sizeof text - 1, 0));
    if (size_bytes <= 0)
        return size_bytes ?: -ENODATA;
    text[size_bytes] = '\0';
    if (*has_newline && text[size_bytes - 1] != '\n')
        return -EBADMSG;
    *has_newline = text[size_bytes - 1] == '\n';
    errno = 0;
    *value = g_ascii_strtoull(g_strstrip(text), &end, 10);
    if (!g_ascii_isdigit(*text) || errno)
        return -EBADMSG;
    g_strlcpy(rest, end, METER_TEXT_BYTES);
    return 0;
}

int meter_file_open(struct meter *meter, struct meter_site *site)
{
    meter->fd = meter_file_open_path(site, meter->where);
    return MIN(meter->fd, 0);
}

int meter_file_read(struct meter *meter, struct meter_reading *reading)
{
    char rest[METER_TEXT_BYTES] = "";
    int failure = meter_file_read_line(meter->fd, &meter->has_newline, &reading->value, rest);

    return failure ?: *rest ? -EBADMSG : 0;
}

void meter_file_close(struct meter *meter)
{
    descriptor_clear(&meter->fd);
}
