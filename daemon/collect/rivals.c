#include "collect/rivals.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "model/units.h"
#include "opener/descriptor.h"

/* An event has its number a while before it has a descriptor. */
#define SEARCHES_PER_CHANGE 2
/* An event's end takes no number. */
#define STALE_AFTER_NS (60 * NS_PER_S)
/* Each fork of a process with inherited events takes numbers. Reading a link costs about 2 µs, so
 * this holds the searches that it would set off to a two-hundredth of a core. */
#define REST_PER_LINK_NS (400 * NS_PER_US)
#define CREDIT_NS (30 * NS_PER_S)

/* Gives 0 if there is none. */
static uint64_t take_number(struct opener *opener)
{
    struct opener_event dummy = { { "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY },
                                  sched_getcpu(),
                                  -1 };
    g_auto(Descriptor) fd = opener_open_event(opener, &dummy);
    uint64_t id = 0;

    if (fd >= 0)
        ioctl(fd, PERF_EVENT_IOC_ID, &id);
    return id;
}

static bool still_holds(struct opener *opener, uint32_t pid)
{
    g_autoptr(GArray) users = g_array_new(FALSE, FALSE, sizeof(struct perf_user));

    return opener_list_perf_users(opener, pid, users) < 0 || users->len;
}

static void search(struct rivals *rivals, struct opener *opener, uint64_t now_ns)
{
    g_autoptr(GArray) users = g_array_new(FALSE, FALSE, sizeof(struct perf_user));
    int links = opener_list_perf_users(opener, 0, users);

    if (links < 0)
        return;
    g_clear_pointer(&rivals->users, g_array_unref);
    rivals->users = g_steal_pointer(&users);
    rivals->owed_searches--;
    rivals->searched_ns = now_ns;
    rivals->paid_until_ns = MAX(rivals->paid_until_ns, now_ns) + links * REST_PER_LINK_NS;
}

void rivals_look(struct rivals *rivals, struct opener *opener, uint32_t known, uint64_t now_ns)
{
    if (known && still_holds(opener, known))
        return;
    uint64_t id = take_number(opener);
    bool is_stale = !rivals->users || known ||
                    (rivals->users->len && now_ns > rivals->searched_ns + STALE_AFTER_NS);

    if (id != rivals->last_id + 1)
        rivals->owed_searches = SEARCHES_PER_CHANGE;
    else if (is_stale)
        rivals->owed_searches = MAX(rivals->owed_searches, 1);
    rivals->last_id = id;
    if (rivals->owed_searches && rivals->paid_until_ns <= now_ns + CREDIT_NS)
        search(rivals, opener, now_ns);
}
