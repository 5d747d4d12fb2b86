#include "symbols/runtimes.h"

#include <glib.h>
#include <string.h>

#include "model/mapping.h"

/* A pattern stands for a name that may go on with a dot or a hyphen, as versions and a compiler's
 * copies of a function do; or, if it ends in a star, with anything. The first row to match counts.
 */
struct rule {
    struct role role;
    const char *const *patterns;
};

/* What the linker's --wrap puts before a name. */
#define STATIC_WRAPPER "__wrap_"

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct rule libraries[] = {
    { { RUNTIME_MPI, .calls_back = true },
      PATTERNS("libmpi", "libmpich*", "libmpifort*", "libmpicxx", "libmpi_mpifh", "libmpi_usempi*",
               "libmpi_cxx", "libmpi_java", "libmpi_cray", "libmpi_gnu*", "libmpi_intel",
               "libmpi_nvidia", "libmpi_ibm*", "mca_coll_*") },
    { { RUNTIME_MPI },
      PATTERNS("mca_pml_*", "mca_bml_*", "mca_btl_*", "mca_mtl_*", "mca_osc_*", "mca_op_*",
               "mca_io_*", "mca_fbtl_*", "mca_fcoll_*", "mca_fs_*", "mca_sharedfp_*") },
    { { RUNTIME_SHMEM },
      PATTERNS("liboshmem", "libsma", "mca_spml_*", "mca_scoll_*", "mca_atomic_*", "mca_memheap_*",
               "mca_sshmem_*") },
    { { RUNTIME_OPENMP, .calls_back = true }, PATTERNS("libgomp", "libomp", "libiomp5") },
    { { RUNTIME_TRANSPORT },
      PATTERNS("mca_*", "libmca_*", "libopen-pal", "libopen-rte", "libpmi*", "pmix_mca_*", "libucp",
               "libuct*", "libucs*", "libucm*", "libucc*", "libhcoll", "libsharp*", "libfabric",
               "libpsm*", "libinfinipath", "libibverbs", "librdmacm", "libmlx*", "libefa", "libcxi",
               "libportals", "libxpmem", "libyaksa", "libmpl", "libmpi_gtl_*", "libpals") },
    { { RUNTIME_SYSTEM },
      PATTERNS("libc", "libpthread", "ld", "libm", "libmvec", "librt", "libdl", "libgcc_s",
               "libatomic", "libstdc++", "libc++*", "libgfortran", "libintlc", "libirc", "libnuma",
               "libmemkind", "libhwloc", "libevent*", "libz", "libjson-c", "libslurm*",
               "liblustreapi", "libgpfs", "libjemalloc", "libtcmalloc*", "libtbbmalloc*",
               "libmimalloc", "libasan", "libtsan", "libomptarget*", "libarcher", "libcuda",
               "libcudart", "libnvidia", "libamdhip64", "libhsa", "libze_*") },
    { { RUNTIME_SYSTEM, .is_agent = true }, PATTERNS("libphasor*") },
};

/* In an MPI or OpenSHMEM library, every spelling is the library's own. */
static const struct rule mpi_calls[] = {
    { { RUNTIME_MPI, CALL_NAMED, true },
      PATTERNS("MPI_*", "PMPI_*", "MPIX_*", "PMPIX_*", "mpi_*", "pmpi_*", "pmpir_*",
               "ompi_mpi_init", "ompi_mpi_finalize") },
};

static const struct rule shmem_calls[] = {
    { { RUNTIME_SHMEM, CALL_NAMED },
      PATTERNS("shmem_*", "pshmem_*", "shmemx_*", "pshmemx_*", "SHMEM_*", "PSHMEM_*",
               "oshmem_shmem_init", "oshmem_shmem_finalize") },
};

static const struct rule openmp_calls[] = {
    { { RUNTIME_OPENMP, CALL_LOCK },
      PATTERNS("omp_set_lock*", "omp_set_nest_lock*", "OMP_SET_LOCK", "OMP_SET_NEST_LOCK") },
};

/* Names that are the runtime's in any file, since it may be linked statically. Programs do name
 * their functions mpi_, MPI_ or omp_; where MPI's are aliases, the symbol table keeps PMPI_. */
static const struct rule functions[] = {
    { { RUNTIME_MPI, CALL_NAMED }, PATTERNS("PMPI_*", "PMPIX_*", "ompi_mpi_finalize") },
    { { RUNTIME_MPI, .calls_back = true },
      PATTERNS("MPIR_Reduce_local", "MPIR_Call_attr_*", "MPII_Attr_*", "MPIR_Err_return_*",
               "ompi_coll_base_allreduce_*", "ompi_coll_base_reduce_*", "ompi_errhandler_invoke",
               "ompi_attr_*") },
    { { RUNTIME_MPI },
      PATTERNS("MPIR_*", "MPID_*", "MPIDI*", "MPII_*", "ompi_*", "mca_pml_*", "mca_coll_*",
               "mca_btl_*", "opal_progress") },
    { { RUNTIME_SHMEM, CALL_NAMED }, PATTERNS("pshmem_*", "pshmemx_*") },
    { { RUNTIME_SHMEM }, PATTERNS("oshmem_*", "mca_spml_*", "mca_scoll_*") },

    { { RUNTIME_OPENMP, CALL_WORKER, true }, PATTERNS("gomp_thread_start", "__kmp_launch_worker") },
    { { RUNTIME_OPENMP, CALL_REGION, true }, PATTERNS("GOMP_parallel*", "GOMP_teams_reg") },
    { { RUNTIME_OPENMP, CALL_FORK },
      PATTERNS("gomp_team_end", "__kmpc_fork_*", "__kmp_fork_call") },
    { { RUNTIME_OPENMP, CALL_BODY, true },
      PATTERNS("__kmp_invoke_microtask", "phasor_gomp_run_*") },
    { { RUNTIME_OPENMP, CALL_TASK, true },
      PATTERNS("GOMP_task*", "gomp_barrier_handle_tasks", "__kmpc_omp_task*", "__kmpc_taskloop*",
               "__kmpc_end_taskgroup", "__kmpc_omp_wait_deps", "__kmp_invoke_task") },
    { { RUNTIME_OPENMP, CALL_BARRIER },
      PATTERNS("GOMP_barrier*", "GOMP_loop_end", "GOMP_loop_end_cancel", "GOMP_sections_end",
               "GOMP_sections_end_cancel", "GOMP_single_copy_*", "gomp_team_barrier_wait*",
               "gomp_barrier_wait*", "__kmpc_barrier*", "__kmpc_cancel_barrier", "__kmpc_reduce*",
               "__kmpc_end_reduce", "__kmpc_copyprivate") },
    { { RUNTIME_OPENMP, CALL_LOCK },
      PATTERNS("GOMP_critical_start", "GOMP_critical_name_start", "GOMP_atomic_start",
               "gomp_mutex_lock_slow", "gomp_set_lock*", "gomp_set_nest_lock*", "__kmpc_critical*",
               "__kmpc_set_lock", "__kmpc_set_nest_lock", "__kmp_acquire_*") },
    { { RUNTIME_OPENMP }, PATTERNS("GOMP_*", "gomp_*", "__kmp_*", "__kmpc_*") },

    { { RUNTIME_PTHREAD, CALL_LOCK },
      PATTERNS("pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock",
               "pthread_spin_lock", "pthread_rwlock_rdlock", "pthread_rwlock_wrlock",
               "pthread_rwlock_timed*", "pthread_rwlock_clock*", "__pthread_mutex_lock*",
               "__pthread_mutex_clocklock*", "__lll_lock_wait", "sem_wait", "sem_timedwait",
               "sem_clockwait", "__new_sem_wait*") },
    { { RUNTIME_PTHREAD, CALL_CONDITION },
      PATTERNS("pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait") },
    { { RUNTIME_PTHREAD, CALL_BARRIER }, PATTERNS("pthread_barrier_wait") },

    { { RUNTIME_SYSTEM },
      PATTERNS("clone", "clone3", "__clone*", "start_thread", "malloc", "free", "syscall") },
    { { RUNTIME_CUDA },
      PATTERNS("cudaDeviceSynchronize", "cudaThreadSynchronize", "cudaStreamSynchronize*",
               "cudaEventSynchronize", "cudaMemcpy*", "cuCtxSynchronize*", "cuStreamSynchronize*",
               "cuEventSynchronize", "cuMemcpy*") },
};

static bool matches(const char *pattern, const char *name)
{
    while (*pattern && *pattern == *name) {
        pattern++;
        name++;
    }
    return *pattern == '*' || (!*pattern && (!*name || *name == '.' || *name == '-'));
}

static const struct role *find(const struct rule *rules, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        for (const char *const *pattern = rules[i].patterns; *pattern; pattern++) {
            if (matches(*pattern, name))
                return &rules[i].role;
        }
    }
    return NULL;
}

#define FIND(rules, name) find(rules, G_N_ELEMENTS(rules), name)

struct role runtimes_file_role(const char *path)
{
    const char *name = strrchr(path, '/');
    const struct role *role = name && strstr(name, ".so") ? FIND(libraries, name + 1) : NULL;

    if (!strcmp(path, MAPPING_VDSO))
        return (struct role){ RUNTIME_SYSTEM };
    return role ? *role : (struct role){ RUNTIME_NONE };
}

static const struct role *find_call(enum runtime runtime, const char *symbol)
{
    if (runtime == RUNTIME_MPI)
        return FIND(mpi_calls, symbol);
    if (runtime == RUNTIME_SHMEM)
        return FIND(shmem_calls, symbol);
    return runtime == RUNTIME_OPENMP ? FIND(openmp_calls, symbol) : NULL;
}

/* Open MPI's own name for one, which is all that a build without weak symbols shows. */
static bool is_fortran_binding(const char *symbol)
{
    return g_str_has_prefix(symbol, "ompi_") && g_str_has_suffix(symbol, "_f");
}

/* A wrapper stands for its call. Only the real function, which has a frame of its own, calls the
 * program back. */
static const struct role *find_wrapped(const char *symbol)
{
    return FIND(mpi_calls, symbol) ?: FIND(shmem_calls, symbol) ?: FIND(openmp_calls, symbol);
}

struct role runtimes_function_role(struct role file, const char *symbol)
{
    bool is_static_wrapper = g_str_has_prefix(symbol, STATIC_WRAPPER);

    if (is_static_wrapper)
        symbol += strlen(STATIC_WRAPPER);
    const struct role *wrapped = is_static_wrapper || file.is_agent ? find_wrapped(symbol) : NULL;

    if (wrapped && !strchr(symbol, '@'))
        return (struct role){ wrapped->runtime, wrapped->call,
                              .symbol = wrapped->call == CALL_NAMED ? symbol : NULL };
    if (file.runtime == RUNTIME_MPI && is_fortran_binding(symbol))
        return (struct role){ RUNTIME_MPI, CALL_NAMED, true, .symbol = symbol };
    const struct role *known = find_call(file.runtime, symbol) ?: FIND(functions, symbol);

    /* A PLT stub is not yet the function that it leads to. */
    if (!known || strchr(symbol, '@'))
        return file;
    if (known->runtime == RUNTIME_CUDA && strstr(symbol, "Async"))
        return file;
    struct role role = *known;

    role.calls_back |= file.calls_back && role.runtime == file.runtime;
    role.symbol = role.call == CALL_NAMED ? symbol : NULL;
    return role;
}

static void drop_suffix(char *name, const char *suffix)
{
    if (g_str_has_suffix(name, suffix))
        name[strlen(name) - strlen(suffix)] = '\0';
}

void runtimes_call_name(const char *symbol, char name[RUNTIMES_NAME_BYTES])
{
    static const char *const suffixes[] = { "_", "_", "_large", "_f08ts", "_f08", "_f", "_cptr" };
    char plain[RUNTIMES_NAME_BYTES] = "";

    for (size_t i = 0; i + 1 < sizeof plain && (g_ascii_isalnum(symbol[i]) || symbol[i] == '_');
         i++)
        plain[i] = g_ascii_tolower(symbol[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        drop_suffix(plain, suffixes[i]);
    /* The prefixes of Open MPI's own names, and of the profiling interface. */
    bool is_doubled = g_str_has_prefix(plain, "ompi_mpi_") || g_str_has_prefix(plain, "oshmem_");
    const char *start =
        is_doubled ? strchr(plain, '_') + 1 : plain + (*plain == 'p' || *plain == 'o');
    const char *call = strchr(start, '_');

    if (*start != 'm' || !call || !call[1])
        g_strlcpy(name, start, RUNTIMES_NAME_BYTES);
    else
        g_snprintf(name, RUNTIMES_NAME_BYTES, "MPI%s_%c%s", start[3] == 'x' ? "X" : "",
                   g_ascii_toupper(call[1]), call + 2);
}
