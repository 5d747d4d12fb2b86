/* Makes and maps this process's shared memory. */
#include "process.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "announce.h"
#include "clock.h"
#include "endpoints.h"
#include "order.h"
#include "phasor.h"

struct agent_process agent_process;
volatile unsigned char phasor_disabled_;

static bool disabled_by_user(void)
{
    const char *value = getenv("PHASOR_DISABLE");

    return value && *value && strcmp(value, "0") != 0;
}

/* Growing a file past RLIMIT_FSIZE raises SIGXFSZ, so the memory is made no larger. */
static uint32_t area_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < LAYOUT_HEADER_BYTES)
        return 0;
    rlim_t fitting = (limit.rlim_cur - LAYOUT_HEADER_BYTES) / LAYOUT_AREA_BYTES;
    return fitting < LAYOUT_AREAS ? fitting : LAYOUT_AREAS;
}

static uint64_t new_id(void)
{
    uint64_t id;

    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
        id = ticks_nanoseconds() ^ (uint64_t)getpid() << 40;
    return id >> 2 | 1; /* never 0, and positive in SQL even when doubled */
}

/* Maps the header and the first area. Later areas inherit the advice. */
static struct layout_header *map_start(int fd, uint32_t areas)
{
    const size_t size_bytes = layout_area_offset(1);

    if (ftruncate(fd, (off_t)layout_area_offset(areas)) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return NULL;
    struct layout_header *header =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return NULL;
    madvise(header, size_bytes, MADV_DONTFORK);
    madvise(header, size_bytes, MADV_DONTDUMP);
    madvise(header, size_bytes, MADV_NOHUGEPAGE);
    madvise(&agent_process, sizeof agent_process, MADV_WIPEONFORK);

    header->version = LAYOUT_VERSION;
    header->id = new_id();
    header->created_ns = ticks_nanoseconds();
    header->area_limit = areas;
    order_store(&header->announced, true);
    order_store(&header->slots[0].state, LAYOUT_SLOT_FREE);
    order_store(&header->slots[0].area,
                (struct layout_area *)((char *)header + LAYOUT_HEADER_BYTES));
    return header;
}

static void move_early_losses(struct layout_header *header)
{
    for (int kind = 0; kind < LAYOUT_LOSSES; kind++)
        order_add_shared(&header->losses[kind], order_take(&agent_process.early_losses[kind]));
}

/* Threads that race here each make a memory, so that none waits, and all but one drop theirs. */
static void create(void)
{
    uint32_t areas = area_limit();
    if (areas == 0)
        return;
    enum ticks_source source = agent_ticks_source();
    int fd = memfd_create(AGENT_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return;

    struct layout_header *header = map_start(fd, areas), *none = NULL;
    if (header) {
        header->ticks_source = source;
        order_store(&header->brief_ticks, agent_ticks_brief(source));
        if (order_replace(&agent_process.header, &none, header)) {
            move_early_losses(header);
            order_publish(&header->magic, LAYOUT_MAGIC);
            order_store(&header->announced, agent_announce(fd));
        } else {
            munmap(header, layout_area_offset(1));
        }
    }
    close(fd);
}

/* A wrapper must give the same answer at the start and the end of a call. */
__attribute__((constructor(101))) static void read_environment(void)
{
    phasor_disabled_ |= disabled_by_user();
}

struct layout_header *agent_process_memory(void)
{
    if (!order_observe(&agent_process.header)) {
        int cancel_state;

        if (disabled_by_user()) {
            phasor_disabled_ = true;
            return NULL;
        }
        /* The program does not expect a cancellation point here. */
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        create();
        pthread_setcancelstate(cancel_state, NULL);
    }

    struct layout_header *header = order_observe(&agent_process.header);
    if (header && !order_load(&agent_process.stamp))
        order_store(&agent_process.stamp, 2 * header->id);
    return header;
}

void agent_process_count_loss(enum layout_loss kind)
{
    struct layout_header *header = order_observe(&agent_process.header);

    if (header) {
        order_add_shared(&header->losses[kind], 1);
        return;
    }
    order_add_shared(&agent_process.early_losses[kind], 1);
    header = order_observe(&agent_process.header);
    if (header)
        move_early_losses(header);
}

/* Mapping the whole file at the start would take gigabytes from RLIMIT_AS and let mlockall() pin
 * them, and no descriptor is kept to map more with. But mremap() from a size of 0 makes a second
 * mapping of a shared file, which may reach past the end of the first. */
struct layout_area *agent_process_map_area(struct layout_header *header, uint32_t index)
{
    char *previous = (char *)order_observe(&header->slots[index - 1].area);
    char *overlap = mremap(previous + LAYOUT_AREA_BYTES - LAYOUT_PAGE_BYTES, 0,
                           LAYOUT_PAGE_BYTES + LAYOUT_AREA_BYTES, MREMAP_MAYMOVE);

    if (overlap == MAP_FAILED)
        return NULL;
    munmap(overlap, LAYOUT_PAGE_BYTES);
    return (struct layout_area *)(overlap + LAYOUT_PAGE_BYTES);
}

void agent_process_forget(void)
{
    memset(&agent_process, 0, sizeof agent_process);
}
