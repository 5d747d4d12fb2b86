/* Runs the real agent in the test's process, and reads it as a collector does. */
#include "agent_rig.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "endpoints.h"

static struct {
    char *dir;
    struct sockaddr_un address;
    int listener;
    struct agent_clock *clock;
    GPtrArray *collectors;
    GArray *fds;
    GString *text;
} rig;

static void free_collector(void *data)
{
    struct rig_collector *collector = data;

    agent_reader_free(collector->reader);
    g_array_unref(collector->totals);
    g_array_unref(collector->cursors);
    g_free(collector);
}

int rig_set_up(void **state)
{
    rig.dir = g_dir_make_tmp("phasor-agent-XXXXXX", NULL);
    assert_non_null(rig.dir);
    g_setenv("PHASOR_RUN_DIR", rig.dir, true);
    g_unsetenv(AGENT_RUN_SOCKET_VARIABLE);
    g_unsetenv("PHASOR_DISABLE");
    rig.address.sun_family = AF_UNIX;
    g_snprintf(rig.address.sun_path, sizeof rig.address.sun_path, "%s/" AGENT_SOCKET_NAME, rig.dir);
    rig.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    assert_return_code(bind(rig.listener, (struct sockaddr *)&rig.address, sizeof rig.address),
                       errno);
    assert_return_code(listen(rig.listener, 16), errno);

    rig.clock = agent_clock_new();
    rig.collectors = g_ptr_array_new_with_free_func(free_collector);
    rig.fds = g_array_new(false, false, sizeof(int));
    rig.text = g_string_new(NULL);
    agent_process_forget();
    return 0;
}

int rig_tear_down(void **state)
{
    g_ptr_array_unref(rig.collectors);
    agent_clock_free(rig.clock);
    for (guint i = 0; i < rig.fds->len; i++)
        close(g_array_index(rig.fds, int, i));
    g_array_unref(rig.fds);
    g_string_free(rig.text, true);
    close(rig.listener);
    unlink(rig.address.sun_path);
    rmdir(rig.dir);
    g_free(rig.dir);
    return 0;
}

int rig_receive(void)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
    struct iovec data = { &byte, 1 };
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control
    };
    int connection = accept(rig.listener, NULL, NULL), fd;

    if (connection < 0)
        return -1;
    assert_int_equal(recvmsg(connection, &message, 0), 1);
    close(connection);
    memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    g_array_append_val(rig.fds, fd);
    return fd;
}

struct rig_collector *rig_collector_for(int fd)
{
    struct rig_collector *collector = g_new0(struct rig_collector, 1);
    g_autoptr(GError) error = NULL;

    g_ptr_array_add(rig.collectors, collector);
    collector->fd = fd;
    collector->totals = g_array_new(false, false, sizeof(struct phase_total));
    collector->cursors = g_array_new(false, false, sizeof(struct phase_cursor));
    collector->reader = agent_reader_new(fd, rig.clock, &error);
    if (!collector->reader)
        fail_msg("%s", error->message);
    return collector;
}

struct rig_collector *rig_attach(void)
{
    return rig_collector_for(rig_receive());
}

struct rig_collector *rig_start(void)
{
    rig_call("set up");
    return rig_attach();
}

struct agent_clock *rig_clock(void)
{
    return rig.clock;
}

void rig_read_ended(struct rig_collector *collector, uint64_t ended_ns)
{
    struct agent_reading reading = { .totals = collector->totals, .cursors = collector->cursors };

    agent_clock_update(rig.clock);
    agent_reader_read(collector->reader, ended_ns, &reading);
    for (int kind = 0; kind < LOSS_KINDS; kind++)
        collector->losses[kind] += reading.losses[kind];
}

void rig_read(struct rig_collector *collector)
{
    rig_read_ended(collector, 0);
}

static const char *path_text(const struct phase_path *path)
{
    g_string_truncate(rig.text, 0);
    for (; path; path = path->parent) {
        g_string_prepend(rig.text, path->name);
        if (path->parent)
            g_string_prepend_c(rig.text, '/');
    }
    return rig.text->str;
}

struct phase_total rig_sum(const struct rig_collector *collector, const char *path, uint32_t tid)
{
    struct phase_total sum = { 0 };

    for (guint i = 0; i < collector->totals->len; i++) {
        const struct phase_total *total = &g_array_index(collector->totals, struct phase_total, i);

        if ((tid != RIG_ANY_THREAD && total->tid != tid) ||
            (path && strcmp(path_text(total->path), path) != 0))
            continue;
        sum.calls += total->calls;
        sum.wall_ns += total->wall_ns;
        sum.self_ns += total->self_ns;
        sum.bytes += total->bytes;
        sum.messages += total->messages;
    }
    return sum;
}

uint64_t rig_calls(const struct rig_collector *collector, const char *path)
{
    return rig_sum(collector, path, RIG_ANY_THREAD).calls;
}

uint64_t rig_wall_ns(const struct rig_collector *collector, const char *path)
{
    return rig_sum(collector, path, RIG_ANY_THREAD).wall_ns;
}

uint64_t rig_all_losses(const struct rig_collector *collector)
{
    uint64_t sum = 0;

    for (int kind = 0; kind < LOSS_KINDS; kind++)
        sum += collector->losses[kind];
    return sum;
}

const char *rig_place(struct rig_collector *collector, uint32_t tid, uint64_t time_ns)
{
    struct phase_path *path;

    agent_clock_update(rig.clock);
    return agent_reader_place(collector->reader, tid, time_ns, &path, NULL) ? path_text(path) : "?";
}

void rig_call(const char *name)
{
    phasor_begin(name);
    phasor_end();
}

uint64_t rig_spin(uint64_t margin_ns)
{
    uint64_t middle_ns = ticks_nanoseconds() + margin_ns;

    while (ticks_nanoseconds() < middle_ns + margin_ns)
        continue;
    return middle_ns;
}

uint32_t rig_tid(void)
{
    return syscall(SYS_gettid);
}

struct thread_work {
    void (*work)(const char *name);
    const char *name;
    uint32_t tid;
};

static void *run_work(void *data)
{
    struct thread_work *work = data;

    work->tid = rig_tid();
    work->work(work->name);
    return NULL;
}

uint32_t rig_run_thread(void (*work)(const char *name), const char *name)
{
    struct thread_work call = { .work = work, .name = name };
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, run_work, &call), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return call.tid;
}
