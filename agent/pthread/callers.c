/* Tells the program's calls from a runtime's own, by the file that they come from and by who
 * started their thread. Files are named by /proc, because asking the loader takes its lock, which
 * could deadlock with the lock that the caller holds. */
#include "callers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "real.h"
#include "wanted.h"

#define MOST_RANGES 512

_Atomic uintptr_t callers_pages[CALLERS_PAGES];
__thread bool callers_thread_is_service;

/* The starts of file names. */
static const char *const hosts[] = {
    "libgomp",  "libomp.",     "libomp-",     "libomp5",      "libiomp5",
    "libnvomp", "libjemalloc", "libtcmalloc", "libtbbmalloc", "libmimalloc",
    "libgcc_s", "libgfortran", "libasan",     "libtsan",      "libphasor",
    "libnl-",   "libhwloc",    "hwloc_",      NULL,
};
static const char *const services[] = {
    "libmpi.",   "libmpi-",   "libmpi_",   "libmpich",     "libmpifort",  "liboshmem",
    "libsma.",   "mca_",      "libmca_",   "libopen-pal",  "libopen-rte", "libpmi",
    "pmix_mca_", "libucp",    "libuct",    "libucs",       "libucm",      "libucc",
    "libhcoll",  "libfabric", "libpsm",    "libibverbs",   "librdmacm",   "libmlx",
    "libcxi",    "libcuda",   "libcublas", "libcufft",     "libnccl",     "libnvidia-",
    "libamdhip", "libhsa",    "libze_",    "libomptarget", NULL,
};

static struct range {
    _Atomic uintptr_t end; /* set last */
    uintptr_t start;
    enum caller caller;
} ranges[MOST_RANGES];
static _Atomic unsigned range_count;

static bool starts_with_any(const char *name, const char *const *starts)
{
    while (*starts && strncmp(name, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts;
}

static enum caller caller_named(const char *name)
{
    if (!strstr(name, ".so"))
        return CALLER_PROGRAM;
    return starts_with_any(name, services) ? CALLER_SERVICE
           : starts_with_any(name, hosts)  ? CALLER_HOST
                                           : CALLER_PROGRAM;
}

/* What has been read of "START-END ... /FOLDER/NAME". */
struct line {
    uintptr_t bounds[2];
    unsigned field, name_bytes;
    char name[96];
};

static void add_to_line(struct line *line, char letter)
{
    if (line->field < 2 && (letter == '-' || letter == ' '))
        line->field++;
    else if (line->field < 2)
        line->bounds[line->field] =
            line->bounds[line->field] * 16 + (letter <= '9' ? letter - '0' : letter - 'a' + 10);
    else if (letter == '/')
        line->name_bytes = 0;
    else if (line->name_bytes < sizeof line->name - 1)
        line->name[line->name_bytes++] = letter;
}

/* libc's own open() and read() are cancellation points, and others may wrap them. */
static bool read_mapping(uintptr_t page, struct line *line)
{
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), got_bytes;
    bool is_found = false;
    char text[1024];

    if (fd < 0)
        return false;
    while (!is_found && (got_bytes = syscall(SYS_read, fd, text, sizeof text)) > 0) {
        for (long i = 0; i < got_bytes && !is_found; i++) {
            if (text[i] != '\n')
                add_to_line(line, text[i]);
            else if (line->bounds[0] <= page && page < line->bounds[1])
                is_found = true;
            else
                *line = (struct line){ 0 };
        }
    }
    syscall(SYS_close, fd);
    line->name[line->name_bytes] = '\0';
    return is_found;
}

static enum caller find_caller(uintptr_t page)
{
    unsigned count = order_load(&range_count);
    struct line line = { 0 };

    for (unsigned i = 0; i < count && i < MOST_RANGES; i++) {
        if (page < order_observe(&ranges[i].end) && page >= ranges[i].start)
            return ranges[i].caller;
    }
    if (count >= MOST_RANGES)
        return CALLER_PROGRAM;
    if (!read_mapping(page, &line))
        line = (struct line){ { page, page + CALLERS_PAGE_BYTES } };
    enum caller caller = caller_named(line.name);
    unsigned index = order_add_shared(&range_count, 1);

    if (index < MOST_RANGES) {
        ranges[index].start = line.bounds[0];
        ranges[index].caller = caller;
        order_publish(&ranges[index].end, line.bounds[1]);
    }
    return caller;
}

enum caller callers_look_up(uintptr_t page)
{
    int saved_errno = errno;
    enum caller caller = wanted_here() ? find_caller(page) : CALLER_HOST;

    order_store(&callers_pages[page / CALLERS_PAGE_BYTES % CALLERS_PAGES], page + caller);
    errno = saved_errno;
    return caller;
}

ENTRY_STAND_BACK(phasor_pthread_stand_back, {
    wanted_no_more();
    for (size_t i = 0; i < CALLERS_PAGES; i++)
        order_store(&callers_pages[i], 0);
})

struct start {
    void *(*function)(void *);
    void *argument;
};

static void *start_service(void *data)
{
    struct start start = *(struct start *)data;

    callers_thread_is_service = true;
    free(data);
    return start.function(start.argument);
}

/* A runtime's threads also lock from libraries that a program may use itself, such as libevent. */
static bool starts_service(const void *site)
{
    enum caller caller = callers_at(site);

    return caller == CALLER_SERVICE ||
           (caller == CALLER_PROGRAM && (callers_thread_is_service || phasor_call_is_open()));
}

ENTRY(int, pthread_create,
      (pthread_t * thread, const pthread_attr_t *attributes, void *(*function)(void *),
       void *argument))
{
    struct start *start =
        !phasor_disabled_ && starts_service(ENTRY_SITE) ? malloc(sizeof *start) : NULL;

    if (!start)
        return REAL(pthread_create)(thread, attributes, function, argument);
    *start = (struct start){ function, argument };
    int error = REAL(pthread_create)(thread, attributes, start_service, start);

    if (error)
        free(start);
    return error;
}
