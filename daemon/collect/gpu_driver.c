#include "collect/gpu_driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "opener/nvml.h"

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *gpu_driver_list(const char *sys_root)
{
    g_autofree char *path = g_build_filename(sys_root, GPU_DRIVER_DIR, NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    GPtrArray *addresses = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        if (strchr(name, ':'))
            g_ptr_array_add(addresses, g_strdup(name));
    }
    g_ptr_array_sort(addresses, by_text);
    return addresses;
}

bool gpu_driver_may_be_unlisted(const char *sys_root)
{
    /* This searches for the library without loading it, and sets an error only if there is none. */
    return g_str_equal(sys_root, "/sys") &&
           (dlopen(NVML_LIBRARY, RTLD_LAZY | RTLD_NOLOAD) || !dlerror());
}

const char *gpu_driver_explain(int failure)
{
    switch (failure) {
    case ENXIO:
        return "no GPU here has NVIDIA's driver";
    case ELIBACC:
        return "NVIDIA's " NVML_LIBRARY " cannot be loaded";
    case ELIBBAD:
        return "NVIDIA's library and kernel module are of different versions";
    case ERANGE:
        return "NVIDIA's driver shows no GPU to this process";
    case EACCES:
        return "NVIDIA's driver refuses this user or cgroup";
    case ENODEV:
        return "a GPU is lost, or needs a reset";
    case ETIMEDOUT:
        return "NVIDIA's driver did not answer, or its library crashed";
    case EAGAIN:
        return "NVIDIA's driver had not answered yet";
    case EBUSY:
        return "released by `phasor pause`";
    case ENOTSUP:
        return "NVIDIA's driver does not offer this";
    default:
        return "NVIDIA's driver reports an error; see nvidia-smi";
    }
}

static char *describe(const struct gpu_facts *facts)
{
    const char *energy = facts->energy_mj != GPU_UNKNOWN  ? "energy"
                         : facts->power_mw != GPU_UNKNOWN ? "power"
                                                          : "no energy";

    if (facts->list_failure)
        return g_strdup_printf("%s: %s, but no list of processes: %s", facts->address, energy,
                               gpu_driver_explain(facts->list_failure));
    return g_strdup_printf("%s: %s, and each process's memory%s", facts->address, energy,
                           facts->has_shares ? " and use" : " but not its use");
}

void gpu_driver_try(const struct opener *opener, const char *sys_root,
                    void (*say)(void *data, bool works, const char *detail), void *data)
{
    g_autoptr(GPtrArray) addresses = gpu_driver_list(sys_root);
    g_autoptr(GArray) processes = g_array_new(FALSE, FALSE, sizeof(struct gpu_process));
    g_autoptr(Opener) own = opener_clone(opener);
    unsigned count = addresses->len || gpu_driver_may_be_unlisted(sys_root);

    if (!count)
        say(data, false, gpu_driver_explain(ENXIO));
    for (unsigned index = 0; index < count; index++) {
        struct gpu_facts facts = { 0 };
        int failure = -opener_read_gpu(own, index, g_get_real_time(), &facts, processes);
        g_autofree char *detail = describe(&facts);

        failure = failure ?: facts.failure;
        say(data, !failure && !facts.list_failure, failure ? gpu_driver_explain(failure) : detail);
        count = facts.count;
    }
    opener_release_gpus(own);
}
