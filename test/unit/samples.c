#include "samples.h"

#include <sys/mman.h>
#include <unistd.h>

#include "unit.h"

static char *folder;

static int run_in_folder(char **argv)
{
    int status = -1;

    g_spawn_sync(folder, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL);
    return status;
}

int samples_make(const char *script)
{
    g_autofree char *path = realpath(script, NULL);

    folder = g_dir_make_tmp("phasor-test-XXXXXX", NULL);
    return run_in_folder((char *[]){ path, NULL });
}

int samples_remove(void **state)
{
    return run_in_folder((char *[]){ "rm", "-r", folder, NULL });
}

char *samples_path(const char *name)
{
    return g_build_filename(folder, name, NULL);
}

GString *samples_read(const char *name)
{
    g_autofree char *path = samples_path(name);
    g_autofree char *bytes = NULL;
    gsize size_bytes = 0;

    assert_true(g_file_get_contents(path, &bytes, &size_bytes, NULL));
    return g_string_new_len(bytes, size_bytes);
}

int samples_file_of(const char *bytes, size_t size_bytes)
{
    int fd = memfd_create("sample", 0);

    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    return fd;
}

void samples_damage_at(GString *file, size_t offset_bytes, GRand *random)
{
    static const uint64_t extremes[] = { 0, 1, 2, 11, 0xffff, INT32_MAX, INT64_MAX, UINT64_MAX };

    if (g_rand_boolean(random))
        file->str[offset_bytes] = g_rand_int(random);
    else
        memcpy(file->str + offset_bytes / 4 * 4,
               &extremes[g_rand_int(random) % G_N_ELEMENTS(extremes)],
               g_rand_boolean(random) ? 4 : 8);
}
