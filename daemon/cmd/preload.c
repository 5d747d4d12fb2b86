/* Sets the variables by which a command, and all that it starts, load the wrappers. */
#include "cmd/preload.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/console.h"
#include "cmd/executable.h"
#include "preload/variables.h"

#define PATH_VARIABLE "PHASOR_WRAPPER_PATH"
/* A launcher's program is among the first words, and its own arguments may be very many. */
#define MOST_EXAMINED_WORDS 128

static const struct part {
    const char *name, *library;
    /* What names its one tool to a runtime, or NULL for LD_PRELOAD. */
    const char *variable, *old_variable;
    bool only_for_locking_command;
} parts[] = {
    { "mpi", PRELOAD_LIBRARY },
    { "shmem", PRELOAD_LIBRARY },
    { "openmp", "libphasor-openmp.so" },
    { "pthread", "libphasor-pthread.so", .only_for_locking_command = true },
    { "kokkos", KOKKOS_LIBRARY, KOKKOS_VARIABLE, OLD_KOKKOS_VARIABLE },
    { "nvtx", "libphasor-nvtx.so", "NVTX_INJECTION64_PATH" },
};

bool preload_parse(const char *list, unsigned *chosen, GError **error)
{
    const char *choices[G_N_ELEMENTS(parts) + 2] = { [G_N_ELEMENTS(parts)] = "auto" };
    g_auto(GStrv) names = g_strsplit(list, ",", 0);

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        choices[i] = parts[i].name;
    *chosen = 0;
    for (char **name = names; *name; name++) {
        size_t i = 0;

        g_strstrip(*name);
        while (choices[i] && g_ascii_strcasecmp(choices[i], *name) != 0)
            i++;
        if (!choices[i])
            return error_set_unknown(error, "wrapper", *name, choices);
        *chosen |= i < G_N_ELEMENTS(parts) ? 1u << i : PRELOAD_FITTING;
    }
    return true;
}

G_GNUC_PRINTF(1, 2)
static void warn(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autoptr(GError) warning = g_error_new_valist(PHASOR_ERROR, ERROR_FAILED, format, args);
    va_end(args);
    console_print_error(warning);
}

/* The lib/ of each prefix: the sites', and last our own. */
static GPtrArray *find_folders(GError **error)
{
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) prefixes = g_strsplit(g_getenv(PATH_VARIABLE) ?: "", ":", 0);
    g_autofree char *program = g_file_read_link("/proc/self/exe", error);

    if (!program)
        return NULL;
    for (char **prefix = prefixes; *prefix; prefix++) {
        g_autofree char *real = realpath(*prefix, NULL);
        g_autofree char *library = g_build_filename(*prefix, "lib", PRELOAD_LIBRARY, NULL);

        if (real && g_file_test(library, G_FILE_TEST_EXISTS))
            g_ptr_array_add(folders, g_build_filename(real, "lib", NULL));
        else if (**prefix)
            warn(PATH_VARIABLE " names %s, where `phasor-wrap` has built nothing", *prefix);
    }
    g_autofree char *bin = g_path_get_dirname(program);
    g_autofree char *own = g_path_get_dirname(bin);

    g_ptr_array_add(folders, g_build_filename(own, "lib", NULL));
    return g_steal_pointer(&folders);
}

static void prepend(const char *variable, const char *item)
{
    const char *old = g_getenv(variable) ?: "";
    g_auto(GStrv) items = g_strsplit_set(old, ": ", 0);
    g_autofree char *list = g_strconcat(item, *old ? ":" : "", old, NULL);

    if (!g_strv_contains((const char *const *)items, item))
        g_setenv(variable, list, true);
}

static void offer_tool(const struct part *part, const char *path)
{
    const char *variables[] = { part->variable, part->old_variable };

    for (size_t i = 0; i < G_N_ELEMENTS(variables) && variables[i]; i++) {
        const char *tool = g_getenv(variables[i]);

        if (tool && *tool && !g_str_has_suffix(tool, part->library)) {
            warn("%s names another tool, so phasor gets no %s phases", variables[i], part->name);
            return;
        }
    }
    g_setenv(part->variable, path, true);
}

static bool add_part(const struct part *part, const GPtrArray *folders, bool is_needed,
                     GError **error)
{
    bool is_in_each = strcmp(part->library, PRELOAD_LIBRARY) == 0;

    for (guint i = folders->len; i-- > (is_in_each ? 0 : folders->len - 1);) {
        g_autofree char *path = g_build_filename(folders->pdata[i], part->library, NULL);

        if (!g_file_test(path, G_FILE_TEST_EXISTS))
            return !(is_needed || is_in_each) ||
                   error_set(error, ERROR_NOT_FOUND,
                             "the %s wrappers are not installed: there is no %s", part->name, path);
        if (part->variable)
            offer_tool(part, path);
        else if (strpbrk(path, ": $"))
            return error_set(error, ERROR_INVALID,
                             "cannot preload %s, since LD_PRELOAD cannot hold a space, a colon or "
                             "a dollar sign; install it in another folder",
                             path);
        else
            prepend("LD_PRELOAD", path);
    }
    return true;
}

/* The names of the programs among a launcher's arguments that lock for themselves, or NULL. */
static char *find_lockers(char *const *arguments)
{
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < MOST_EXAMINED_WORDS && arguments[i]; i++) {
        /* Launchers also look in the current folder. */
        g_autofree char *here = g_build_filename(".", arguments[i], NULL);
        g_autofree char *name = g_path_get_basename(arguments[i]);

        if (executable_examine(arguments[i]).only_locks_for_itself ||
            executable_examine(here).only_locks_for_itself)
            g_string_append_printf(names, "%s%s", names->len ? LOCKERS_SEPARATOR : "", name);
    }
    return g_string_free(names, names->len == 0);
}

/* Returns whether the pthread wrappers have anything to time. */
static bool choose_lockers(bool takes_all, char *const *command)
{
    g_autofree char *names = takes_all ? NULL : find_lockers(command + 1);

    if (takes_all)
        g_unsetenv(LOCKERS_VARIABLE);
    else if (names)
        g_setenv(LOCKERS_VARIABLE, names, true);
    return takes_all || names;
}

bool preload_prepare(unsigned chosen, char *const *command, GError **error)
{
    g_autoptr(GPtrArray) folders = find_folders(error);
    struct executable executable = executable_examine(command[0]);

    if (!folders)
        return false;
    for (size_t i = G_N_ELEMENTS(parts); i-- > 0;) {
        bool is_named = chosen & 1u << i;
        bool is_wanted = is_named || chosen & PRELOAD_FITTING;

        if (is_wanted && parts[i].only_for_locking_command)
            is_wanted = choose_lockers(is_named || executable.only_locks_for_itself, command);
        if (is_wanted && !add_part(&parts[i], folders, is_named, error))
            return false;
    }
    /* AddressSanitizer aborts if any library is loaded before its own. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    if (executable.obstacle)
        warn("%s runs unwrapped, since it %s", command[0], executable.obstacle);
    return true;
}

static void list_manifests(GPtrArray *names, const char *folder)
{
    g_autofree char *path = g_build_filename(folder, MANIFEST_FOLDER, NULL);
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        if (g_str_has_suffix(name, MANIFEST_SUFFIX))
            g_ptr_array_add(names, g_strndup(name, strlen(name) - strlen(MANIFEST_SUFFIX)));
    }
}

GPtrArray *preload_list(GError **error)
{
    g_autoptr(GPtrArray) folders = find_folders(error);

    if (!folders)
        return NULL;
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < folders->len; i++)
        list_manifests(names, folders->pdata[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path =
            g_build_filename(folders->pdata[folders->len - 1], parts[i].library, NULL);

        if (strcmp(parts[i].library, PRELOAD_LIBRARY) != 0 && g_file_test(path, G_FILE_TEST_EXISTS))
            g_ptr_array_add(names, g_strdup(parts[i].name));
    }
    return names;
}
