#include "collect/doorbell.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "opener/descriptor.h"
#include "order.h"

struct bell {
    int fd;
    struct perf_event_mmap_page *page; /* or NULL */
    bool is_missing;
};

struct doorbell {
    struct opener *opener;
    int epoll_fd, cpu_count;
    struct epoll_event wish;
    struct bell bells[];
};

struct doorbell *doorbell_new(struct opener *opener, int cpu_count, int epoll_fd, uint32_t data)
{
    struct doorbell *doorbell = g_malloc0(sizeof *doorbell + cpu_count * sizeof(struct bell));

    *doorbell = (struct doorbell){
        opener, epoll_fd, cpu_count, { EPOLLIN | EPOLLONESHOT, { .u32 = data } }
    };
    for (int cpu = 0; cpu < cpu_count; cpu++)
        doorbell_open_cpu(doorbell, cpu);
    return doorbell;
}

void doorbell_open_cpu(struct doorbell *doorbell, int cpu)
{
    const size_t size_bytes = 2 * (size_t)getpagesize();
    struct opener_event request = {
        { "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY }, cpu, -1, 1, 1
    };
    struct bell *bell = &doorbell->bells[cpu];
    void *page = MAP_FAILED;

    if (bell->page) {
        munmap(bell->page, size_bytes);
        close(bell->fd);
    }
    *bell = (struct bell){ opener_open_event(doorbell->opener, &request) };
    if (bell->fd >= 0)
        page = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bell->fd, 0);
    if (page == MAP_FAILED) {
        bell->is_missing = bell->fd != -ENODEV;
        descriptor_clear(&bell->fd);
        return;
    }
    bell->page = page;
    epoll_ctl(doorbell->epoll_fd, EPOLL_CTL_ADD, bell->fd, &doorbell->wish);
    ioctl(bell->fd, PERF_EVENT_IOC_ENABLE, 0);
}

bool doorbell_arm(struct doorbell *doorbell)
{
    bool is_silent = true;

    for (struct bell *bell = doorbell->bells; bell < doorbell->bells + doorbell->cpu_count;
         bell++) {
        is_silent &= !bell->is_missing;
        if (!bell->page)
            continue;
        uint64_t head = order_observe((_Atomic uint64_t *)&bell->page->data_head);

        if (head == bell->page->data_tail)
            continue;
        is_silent = false;
        /* Polling takes back a wake-up that nobody has seen. */
        poll(&(struct pollfd){ bell->fd, POLLIN }, 1, 0);
        order_publish((_Atomic uint64_t *)&bell->page->data_tail, head);
        epoll_ctl(doorbell->epoll_fd, EPOLL_CTL_MOD, bell->fd, &doorbell->wish);
    }
    return is_silent;
}
