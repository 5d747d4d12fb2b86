/* `phasor doctor`: tries each source of data with the caller's rights, and says what came of it. */
#include <errno.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cmd/client.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/preload.h"
#include "cmd/settings.h"
#include "collect/cpu_event.h"
#include "collect/gpu_driver.h"
#include "collect/meter_search.h"
#include "collect/refusal.h"
#include "collect/uncore.h"
#include "counter.h"
#include "endpoints.h"
#include "model/each.h"
#include "query/format.h"
#include "symbols/image.h"

#define TRIAL_PERIOD 10000000
#define TRIAL_RING_PAGES 8
#define CGROUP_DIR "/sys/fs/cgroup"

static const struct event_spec cpu_clock = {
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_CPU_CLOCK,
};
static const struct event_spec cycles = {
    .type = PERF_TYPE_HARDWARE,
    .config = PERF_COUNT_HW_CPU_CYCLES,
};

struct doctor {
    struct opener *opener;
    GString *report;
    const struct cpu_kinds *kinds;
};

G_GNUC_PRINTF(4, 5)
static bool say(struct doctor *doctor, bool works, const char *subject, const char *format, ...)
{
    g_autofree char *detail = NULL;
    va_list args;

    va_start(args, format);
    detail = g_strdup_vprintf(format, args);
    va_end(args);
    g_string_append_printf(doctor->report, "%-4s %-22s  ", works ? "yes" : "no", subject);
    format_append_printable(doctor->report, detail);
    g_string_append_c(doctor->report, '\n');
    return works;
}

static bool check_event(struct doctor *doctor, const char *subject, struct event_spec spec,
                        pid_t pid, const char *benefit)
{
    const struct opener_event request = { spec, sched_getcpu(), pid, .period = TRIAL_PERIOD };
    size_t ring_bytes = (size_t)(1 + TRIAL_RING_PAGES) * getpagesize();
    __attribute__((cleanup(cpu_event_close))) struct cpu_event event = { 0 };
    int failure = cpu_event_try(&event, doctor->opener, doctor->kinds, request);
    g_autofree char *refusal = NULL;

    if (failure) {
        refusal = refusal_explain(&request, failure);
    } else if (event.only_counts) {
        benefit = "can be counted but not sampled, so counts are shared out by CPU time";
    } else {
        void *ring = mmap(NULL, ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.fd, 0);

        if (ring == MAP_FAILED)
            refusal = refusal_explain_ring(errno);
        else
            munmap(ring, ring_bytes);
    }
    return say(doctor, !refusal, subject, "%s", refusal ? refusal : benefit);
}

static struct event_spec without_kernel(struct event_spec spec)
{
    spec.exclude_kernel = !spec.exclude_user;
    return spec;
}

static bool check_counters(struct doctor *doctor, const GArray *events, bool sees_kernel)
{
    bool all_work = true;

    for (guint i = 0; events && i < events->len; i++) {
        struct event_spec spec = g_array_index(events, struct event_spec, i);
        g_autofree char *subject = g_strconcat("event ", spec.name, NULL);

        if (!sees_kernel)
            spec = without_kernel(spec);
        all_work &= check_event(doctor, subject, spec, getpid(),
                                spec.exclude_kernel ? "can be sampled, outside the kernel"
                                                    : "can be sampled");
    }
    return all_work;
}

static bool check_uncore(struct doctor *doctor, const GArray *events)
{
    g_autoptr(GError) error = NULL;

    if (!uncore_try(doctor->opener, events, &error))
        return say(doctor, false, "memory traffic", "%s", error->message);
    return !events->len || say(doctor, true, "memory traffic", "from %u counters", events->len);
}

static bool check_kernel_names(struct doctor *doctor)
{
    static const char subject[] = "kernel function names";
    int fd = opener_open_kernel_symbols(doctor->opener);
    g_autoptr(GError) error = NULL;

    if (fd < 0)
        return say(doctor, false, subject, "/proc/kallsyms: %s", g_strerror(-fd));
    image_free(image_load_kernel(fd, NULL, &error));
    close(fd);
    return say(doctor, !error, subject, "%s", error ? error->message : "from /proc/kallsyms");
}

static bool check_meter(struct doctor *doctor, struct meter *meter)
{
    g_autofree char *subject = g_strconcat("energy ", meter->domain.name, NULL);
    g_autofree char *detail = NULL;
    bool works = meter_search_try(meter, &detail);

    return say(doctor, works, subject, "%s", detail);
}

static void check_meters(struct doctor *doctor, const char *sys_root)
{
    struct meter_site site = { sys_root, doctor->opener };
    struct meter_search search;

    meter_search_all(&search, &site);
    g_autofree char *reason = meter_search_describe(&search);

    if (!search.admitted->len && !search.refused->len)
        say(doctor, false, "energy", "%s; on a physical x86 node, try `modprobe intel_rapl_msr`",
            reason);
    EACH_POINTER (struct meter, meter, search.admitted)
        check_meter(doctor, meter);
    EACH_POINTER (struct meter, meter, search.refused)
        check_meter(doctor, meter);
    meter_search_clear(&search);
}

static void check_gpu(void *doctor, bool works, const char *detail)
{
    say(doctor, works, "gpus", "%s", detail);
}

static bool check_clock(struct doctor *doctor)
{
    static const char subject[] = "cycle counter";

    if (agent_counter_is_trusted())
        return say(doctor, true, subject, "the agent times phases with it");
    return say(doctor, false, subject,
               "the kernel does not list it as a clock source, so phases cost more; "
               "`dmesg | grep -i tsc` may say why");
}

static bool check_cgroups(struct doctor *doctor)
{
    struct statfs mounted = { 0 };

    statfs(CGROUP_DIR, &mounted);
    if (mounted.f_type != CGROUP2_SUPER_MAGIC && mounted.f_type != TMPFS_MAGIC)
        return say(doctor, false, "cgroups",
                   "none at " CGROUP_DIR ", so no job manager here can mark its jobs");
    return say(doctor, true, "cgroups", "version %d; a job manager's jobs are recognised by them",
               mounted.f_type == CGROUP2_SUPER_MAGIC ? 2 : 1);
}

static void check_custody(struct doctor *doctor, json_t *status)
{
    static const char subject[] = "daemon's counters";
    const char *state = "none", *since = "";
    int monitors = 0;

    json_unpack(status, "{s{ss ss si}}", "counters", "state", &state, "since", &since, "monitors",
                &monitors);
    if (json_is_true(json_object_get(status, "paused")))
        say(doctor, false, subject, "closed by `phasor pause`%s, until `phasor resume`",
            json_is_true(json_object_get(status, "gpus_released")) ? ", with the GPUs" : "");
    else if (!strcmp(state, "yielded"))
        say(doctor, false, subject,
            "left to a program that uses them itself, since %s; /api/v1/status gives "
            "administrators its pid",
            since);
    else if (!strcmp(state, "counting"))
        say(doctor, true, subject, "counting%s",
            monitors ? ", beside a system service that has perf events too" : "");
}

static void check_daemon(struct doctor *doctor)
{
    g_autoptr(GError) error = NULL;
    json_auto_t *status = client_get(NULL, "status", (const char *[]){ NULL }, &error);

    /* The client's advice, after the semicolon, is about options of other commands. */
    if (error)
        say(doctor, false, "daemon", "%.*s; root can start phasord to watch the whole node",
            (int)strcspn(error->message, ";"), error->message);
    else
        say(doctor, true, "daemon", "phasord answers on %s/" API_SOCKET_NAME, endpoints_run_dir());
    check_custody(doctor, status);
}

static void check_wrappers(struct doctor *doctor)
{
    g_autoptr(GPtrArray) names = preload_list(NULL);

    if (!names || !names->len) {
        say(doctor, false, "wrappers",
            "none in the lib/ beside this program; `make install` puts them there");
        return;
    }
    g_ptr_array_add(names, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);

    say(doctor, true, "wrappers", "%s; `phasor-wrap` builds them for another MPI", list);
}

/* Returns whether `phasor run` would work with these settings. */
static bool examine(struct doctor *doctor, const struct settings *settings)
{
    bool can_run = check_event(doctor, "own processes", without_kernel(cpu_clock), getpid(),
                               "`phasor run` can sample them");
    bool sees_kernel =
        check_event(doctor, "kernel samples", cpu_clock, getpid(), "time in system calls shows");

    check_event(doctor, "all processes", cpu_clock, -1, "every CPU can be sampled");
    check_kernel_names(doctor);
    check_event(doctor, "hardware counters", without_kernel(cycles), getpid(),
                "cycles can be sampled; try others with --events");
    can_run &= check_counters(doctor, settings->events.counters, sees_kernel);
    can_run &= check_uncore(doctor, settings->events.uncore);
    check_meters(doctor, settings->sys_root);
    gpu_driver_try(doctor->opener, settings->sys_root, check_gpu, doctor);
    check_clock(doctor);
    check_cgroups(doctor);
    check_wrappers(doctor);
    check_daemon(doctor);
    return can_run;
}

int command_doctor(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(settings_clear))) struct settings settings = { 0 };

    if (!settings_parse(&settings, SETTINGS_DOCTOR, argc, argv, error))
        return EXIT_USAGE;
    g_autoptr(Opener) opener = opener_new_local(settings.sys_root);
    g_autoptr(GString) report = g_string_new(NULL);

    opener_disclaim_counters();
    g_string_printf(report, "What you (uid %u) can measure on %s:\n\n", geteuid(), settings.node);
    struct cpu_kinds *kinds = cpu_kinds_read(settings.sys_root);
    bool can_run = examine(&(struct doctor){ opener, report, kinds }, &settings);

    cpu_kinds_free(kinds);
    return console_write(stdout, report, error) && can_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
