#include "collect/custody.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "collect/clocks.h"
#include "collect/rivals.h"
#include "collect/watch.h"
#include "model/each.h"

#define LOOK_GAP_NS (200 * NS_PER_MS)
#define IDLE_LOOK_GAP_NS (30 * NS_PER_S)
/* `perf stat -a` opens its events a moment after its exec, and may never be sampled. */
#define STARTING_NS (2 * NS_PER_S)
/* The next run of a series need not be noticed first. */
#define LINGER_NS (2 * NS_PER_S)
#define CLOSING_LIMIT_MS 5000

struct custody {
    struct sampler *sampler;
    enum yield_rule rule;
    int wake_fd;
    struct custody_report report;
    GArray *sources;
    struct source_row source_when_counting;
    bool has_changed, was_yielded, was_paused; /* in this window */

    struct errands *lookers;
    int is_looking; /* atomic; while it is set, rivals is the errand's */
    struct rivals rivals;
    uint64_t looked_ns, rival_seen_ns;

    /* Atomic. Each wish has a new number, which is odd for a pause. */
    int wish, granted_wish;
};

static void look(struct opener *opener, void *errand, void *unused)
{
    struct custody *custody = errand;
    uint64_t searched_ns = custody->rivals.searched_ns;

    rivals_look(&custody->rivals, opener, custody->report.rival_pid, clock_raw_ns());
    bool has_news = custody->rivals.searched_ns != searched_ns;

    g_atomic_int_set(&custody->is_looking, false);
    if (has_news)
        eventfd_write(custody->wake_fd, 1);
}

static struct source_row *own_source(const struct custody *custody)
{
    struct source_row *source = (void *)custody->sources->data;

    while (strcmp(source->name, "counters") != 0)
        source++;
    return source;
}

struct custody *custody_new(struct sampler *sampler, const struct opener *opener, GArray *sources,
                            enum yield_rule rule, bool is_paused, int epoll_fd, uint32_t data)
{
    struct custody *custody = g_new(struct custody, 1);

    *custody = (struct custody){
        .sampler = sampler,
        .rule = rule,
        .sources = sources,
        .wake_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK),
        .report = { event_set_has_hardware(sampler_events(sampler)) ? CUSTODY_COUNTING
                                                                    : CUSTODY_NO_COUNTERS,
                    time(NULL) },
        .lookers = errands_new(opener, 1, look, NULL),
        .wish = is_paused,
    };
    custody->source_when_counting = *own_source(custody);
    /* Each write is an edge, so it need never be read. */
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, custody->wake_fd,
              &(struct epoll_event){ EPOLLIN | EPOLLET, { .u32 = data } });
    return custody;
}

/* By systemd's ranges, the second of which is for DynamicUser=. */
static bool is_system_account(uint32_t uid)
{
    return uid < 1000 || (uid >= 61184 && uid <= 65519);
}

/* People's programs run in services too: in sshd's, cron's, or a scheduler's that makes no cgroups.
 */
static bool is_service(const struct task *task)
{
    const struct process *process = task ? task->process : NULL;

    if (!process || !is_system_account(process->facts ? process->facts->uid : process->row.uid))
        return false;
    if (process->job)
        return process->job->row.kind == JOB_SERVICE;
    return process->facts && process->facts->job.kind == JOB_SERVICE;
}

static void judge_users(struct custody *custody, const struct tasks *tasks, uint64_t now_ns)
{
    uint32_t rival_pid = 0, monitors = 0;

    EACH (struct perf_user, user, custody->rivals.users) {
        if (user->pid == tasks->daemon_pid || user->parent_pid == tasks->daemon_pid)
            continue;
        if (custody->rule == YIELD_TO_JOBS && is_service(tasks_find(tasks, user->pid)))
            monitors++;
        else
            rival_pid = user->pid;
    }
    if (rival_pid)
        custody->rival_seen_ns = now_ns;
    custody->report.rival_pid = rival_pid;
    custody->report.monitors = monitors;
}

static void watch_for_rivals(struct custody *custody, struct tasks *tasks, uint64_t now_ns)
{
    if (g_atomic_int_get(&custody->is_looking))
        return;
    if (custody->rivals.users)
        judge_users(custody, tasks, now_ns);
    if (now_ns < custody->looked_ns + LOOK_GAP_NS)
        return;
    bool is_busy =
        now_ns < tasks->busy_ns + STARTING_NS || !watch_saw_only_upkeep(tasks, custody->looked_ns);

    if (is_busy || custody->report.rival_pid || custody->rivals.owed_searches ||
        !custody->looked_ns || now_ns >= custody->looked_ns + IDLE_LOOK_GAP_NS) {
        custody->looked_ns = now_ns;
        g_atomic_int_set(&custody->is_looking, true);
        errands_add(custody->lookers, custody);
    }
}

static void enter(struct custody *custody, enum custody_state state)
{
    static const char *const reasons[] = {
        [CUSTODY_YIELDED] = "left to a program that uses them itself, until it has done",
        [CUSTODY_PAUSED] = "closed by `phasor pause`",
    };
    struct source_row *source = own_source(custody);

    custody->report.state = state;
    custody->report.since_s = time(NULL);
    custody->has_changed = true;
    *source = custody->source_when_counting;
    if (state != CUSTODY_COUNTING) {
        source->is_active = false;
        source->detail = reasons[state];
    }
}

bool custody_follow(struct custody *custody, struct tasks *tasks, uint64_t now_ns)
{
    int wish = g_atomic_int_get(&custody->wish);
    bool is_done = true;

    if (custody->report.state != CUSTODY_NO_COUNTERS) {
        if (custody->rule != YIELD_TO_NONE)
            watch_for_rivals(custody, tasks, now_ns);
        bool yields = custody->report.rival_pid ||
                      (custody->rival_seen_ns && now_ns < custody->rival_seen_ns + LINGER_NS);
        enum custody_state state = wish % 2 ? CUSTODY_PAUSED
                                   : yields ? CUSTODY_YIELDED
                                            : CUSTODY_COUNTING;

        if (state != custody->report.state)
            enter(custody, state);
        is_done = sampler_hold_counters(custody->sampler, state == CUSTODY_COUNTING);
        custody->was_yielded |= state == CUSTODY_YIELDED;
        custody->was_paused |= state == CUSTODY_PAUSED;
    }
    g_atomic_int_set(&custody->granted_wish, wish);
    return !is_done;
}

void custody_close_window(struct custody *custody, struct window *window)
{
    window_add_loss(window, 0, LOSS_COUNTERS_YIELDED, custody->was_yielded);
    window_add_loss(window, 0, LOSS_COUNTERS_PAUSED, custody->was_paused);
    if (custody->has_changed)
        g_array_append_val(window->sources, *own_source(custody));
    custody->has_changed = false;
    custody->was_yielded = custody->report.state == CUSTODY_YIELDED;
    custody->was_paused = custody->report.state == CUSTODY_PAUSED;
}

const struct custody_report *custody_report(const struct custody *custody)
{
    return &custody->report;
}

bool custody_set_paused(struct custody *custody, bool is_paused)
{
    int wish = (g_atomic_int_get(&custody->wish) / 2 + 1) % (G_MAXINT / 2) * 2 + is_paused;

    g_atomic_int_set(&custody->wish, wish);
    eventfd_write(custody->wake_fd, 1);
    for (int waited_ms = 0; g_atomic_int_get(&custody->granted_wish) != wish; waited_ms++) {
        if (waited_ms == CLOSING_LIMIT_MS)
            return false;
        g_usleep(G_USEC_PER_SEC / 1000);
    }
    return true;
}
