/* Finds the wrappers that fit a runtime, among the manifests beside each preloaded library. */
#include "manifests.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "variables.h"

enum fit {
    FIT_NONE,
    FIT_SONAME,
    FIT_FILE
};

struct search {
    const char *kind;
    const struct object *runtime;
    enum fit best;
    char *library;
};

static bool is_same_file(const char *left_path, const char *right_path)
{
    struct stat left, right;

    return stat(left_path, &left) == 0 && stat(right_path, &right) == 0 &&
           left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/* A soname without a version promises nothing. libmpi.so.12 is both MPICH's interface and that of
 * Open MPI 1.10, whose handles are pointers. */
static bool soname_tells_interface(const struct object *runtime)
{
    return strstr(runtime->soname, ".so.") &&
           (strcmp(runtime->soname, "libmpi.so.12") != 0 || !object_imports(runtime, "opal_"));
}

/* The value is "SONAME PATH". */
static enum fit judge(const struct object *runtime, char *value)
{
    const char *soname = strsep(&value, " ");

    /* The file may have been replaced by another version. */
    if (*runtime->soname && strcmp(soname, runtime->soname) != 0)
        return FIT_NONE;
    if (value && is_same_file(value, runtime->path))
        return FIT_FILE;
    return soname_tells_interface(runtime) ? FIT_SONAME : FIT_NONE;
}

static void consider(struct search *search, const char *folder, const char *name)
{
    char *path = NULL, *line = NULL, *library = NULL;
    FILE *file = asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : fopen(path, "rce");
    enum fit fit = FIT_NONE;
    bool is_of_kind = false;
    size_t room_bytes = 0;

    if (!file)
        return;
    while (getline(&line, &room_bytes, file) > 0) {
        char *value = line;
        const char *key = strsep(&value, " ");

        if (!value)
            continue;
        value[strcspn(value, "\n")] = '\0';
        if (strcmp(key, "kind") == 0) {
            is_of_kind = strcmp(value, search->kind) == 0;
        } else if (strcmp(key, "library") == 0 && !library) {
            library = strdup(value);
        } else if (strcmp(key, "fits") == 0) {
            enum fit this_fit = judge(search->runtime, value);

            fit = this_fit > fit ? this_fit : fit;
        }
    }
    if (is_of_kind && library && fit > search->best) {
        search->best = fit;
        snprintf(search->library, PATH_MAX, "%s/%s", *library == '/' ? "" : folder, library);
    }
    fclose(file);
    free(library);
    free(line);
    free(path);
}

static int is_manifest(const struct dirent *entry)
{
    return fnmatch("*" MANIFEST_SUFFIX, entry->d_name, 0) == 0;
}

static void search_beside(struct search *search, const struct object *preloaded)
{
    int lib_bytes = object_file_name(preloaded) - preloaded->path;
    struct dirent **entries;
    char *folder;

    if (asprintf(&folder, "%.*s" MANIFEST_FOLDER, lib_bytes, preloaded->path) < 0)
        return;
    int count = scandir(folder, &entries, is_manifest, alphasort);

    for (int i = 0; i < count; i++) {
        consider(search, folder, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    free(folder);
}

bool manifests_choose(const struct objects *objects, const char *kind, const struct object *runtime,
                      char library[static PATH_MAX])
{
    struct search search = { kind, runtime, FIT_NONE, library };

    for (size_t i = 0; i < objects->count; i++) {
        if (strcmp(object_file_name(&objects->items[i]), PRELOAD_LIBRARY) == 0)
            search_beside(&search, &objects->items[i]);
    }
    return search.best != FIT_NONE;
}
