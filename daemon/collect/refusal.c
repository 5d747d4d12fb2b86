/* Works out which of the kernel's rules an errno stands for. */
#include "collect/refusal.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Headers before Linux 5.8 lack it. */
#ifndef CAP_PERFMON
#define CAP_PERFMON 38
#endif

/* Debian's and Ubuntu's kernels refuse everything from here on, to CAP_PERFMON too. */
#define PARANOID_ADMINS_ONLY 3

static char *explain_denial(const struct refusal_facts *facts, const struct opener_event *event,
                            int errno_number)
{
    int needed = event->pid < 0 ? 0 : event->spec.exclude_kernel ? 2 : 1;
    bool admins_only = facts->paranoid >= PARANOID_ADMINS_ONLY;
    bool is_exempt = facts->is_admin || (facts->is_perfmon && !admins_only);
    bool is_barred = !is_exempt && facts->paranoid > needed;
    static const char *const barred[] = {
        "watching every process",
        "sampling inside the kernel",
        "all profiling",
    };

    /* The setting gives EACCES, and container runtimes' filters EPERM. */
    if (facts->is_filtered && (errno_number != EACCES || !is_barred))
        return g_strdup("a seccomp filter blocks perf_event_open, as containers do by default; "
                        "allow that call in the filter, or start the container with "
                        "`--cap-add PERFMON` (SYS_ADMIN before Linux 5.8)");
    if (is_barred)
        return g_strdup_printf("kernel.perf_event_paranoid is %" PRId64 ", which bars ordinary "
                               "users from %s; as root, run "
                               "`sysctl kernel.perf_event_paranoid=%d`",
                               facts->paranoid, barred[admins_only ? 2 : needed], needed);
    return g_strdup_printf("%s, and kernel.perf_event_paranoid is not the cause: the program may "
                           "be setuid, the event may be for root only, or a security module such "
                           "as SELinux forbids it",
                           g_strerror(errno_number));
}

static char *explain_unsupported(const struct refusal_facts *facts,
                                 const struct opener_event *event, int errno_number)
{
    if (event->spec.type == PERF_TYPE_SOFTWARE || event->spec.type == PERF_TYPE_TRACEPOINT)
        return g_strdup_printf("this kernel does not offer the event (%s)",
                               g_strerror(errno_number));
    if (!facts->has_pmu)
        return g_strdup("this machine has no hardware counters; if it is a virtual one, turn on "
                        "its virtual PMU in the hypervisor");
    if (errno_number == EOPNOTSUPP)
        return g_strdup("the PMU cannot count the event as given, perhaps since it cannot leave "
                        "the kernel out; choose another with --events");
    if (errno_number == EINVAL)
        return g_strdup("the PMU cannot sample the event as given, which holds for all uncore and "
                        "energy events; choose another with --events");
    return g_strdup("this CPU has no such counter; choose another with --events");
}

char *refusal_explain_from(const struct refusal_facts *facts, const struct opener_event *event,
                           int errno_number)
{
    switch (errno_number) {
    case EACCES:
    case EPERM:
        return explain_denial(facts, event, errno_number);
    case ENOSYS:
        if (facts->is_filtered && facts->paranoid != REFUSAL_UNKNOWN)
            return explain_denial(facts, event, errno_number);
        return g_strdup("this kernel or sandbox has no perf_event_open; it needs a kernel built "
                        "with CONFIG_PERF_EVENTS");
    case ENOENT:
    case ENXIO:
    case EOPNOTSUPP:
    case EINVAL:
        return explain_unsupported(facts, event, errno_number);
    case ENODEV:
        return g_strdup_printf("CPU %d is offline, or lacks what the event needs", event->cpu);
    case EBUSY:
        return g_strdup("another profiler has the PMU to itself; stop that one first");
    case EMFILE:
        return g_strdup_printf("too many open files: each event takes one per CPU, and the limit "
                               "is %" PRId64 "; raise `ulimit -n`, or give fewer --events",
                               facts->open_files);
    case ENFILE:
        return g_strdup("too many open files on the node; as root, raise `sysctl fs.file-max`");
    default:
        return g_strdup_printf("perf_event_open: %s", g_strerror(errno_number));
    }
}

char *refusal_explain_ring_from(const struct refusal_facts *facts, int errno_number)
{
    if (errno_number != EPERM || facts->mlock_kb == REFUSAL_UNKNOWN ||
        facts->memlock_kb == REFUSAL_UNKNOWN)
        return g_strdup_printf("cannot map a sample ring: %s", g_strerror(errno_number));
    return g_strdup_printf("no locked memory is left for a sample ring: this user's profilers "
                           "share kernel.perf_event_mlock_kb (%" PRId64 " per CPU), and each may "
                           "add `ulimit -l` (%" PRId64 "); raise that limit, or as root run "
                           "`sysctl kernel.perf_event_mlock_kb=%" PRId64 "`",
                           facts->mlock_kb, facts->memlock_kb, MAX(4 * facts->mlock_kb, 2064));
}

static int64_t read_number(const char *path)
{
    g_autofree char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoll(text, NULL, 10)
                                                        : REFUSAL_UNKNOWN;
}

static int64_t read_limit(int resource, int64_t unit)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return REFUSAL_UNKNOWN;
    return (int64_t)limit.rlim_cur / unit;
}

static bool has_capability(cap_value_t capability)
{
    g_autofree char *uid_map = NULL;
    cap_flag_value_t value = CAP_CLEAR;

    /* perf_event asks in the first user namespace, the one that maps every id. */
    if (g_file_get_contents("/proc/self/uid_map", &uid_map, NULL, NULL) &&
        !strstr(uid_map, "4294967295"))
        return false;
    cap_t held = cap_get_proc();

    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    cap_free(held);
    return value == CAP_SET;
}

/* x86 calls its PMU `cpu`; those of Arm and of hybrid CPUs list their `cpus`. */
static bool has_pmu(void)
{
    glob_t found;
    bool has_any = !glob("/sys/bus/event_source/devices/{cpu,*/cpus}", GLOB_BRACE, NULL, &found);

    globfree(&found);
    return has_any;
}

static struct refusal_facts read_facts(void)
{
    return (struct refusal_facts){
        .paranoid = read_number("/proc/sys/kernel/perf_event_paranoid"),
        .mlock_kb = read_number("/proc/sys/kernel/perf_event_mlock_kb"),
        .open_files = read_limit(RLIMIT_NOFILE, 1),
        .memlock_kb = read_limit(RLIMIT_MEMLOCK, 1024),
        .is_admin = has_capability(CAP_SYS_ADMIN),
        .is_perfmon = has_capability(CAP_PERFMON),
        .is_filtered = prctl(PR_GET_SECCOMP) > 0,
        .has_pmu = has_pmu(),
    };
}

char *refusal_explain(const struct opener_event *event, int errno_number)
{
    struct refusal_facts facts = read_facts();

    return refusal_explain_from(&facts, event, errno_number);
}

char *refusal_explain_ring(int errno_number)
{
    struct refusal_facts facts = read_facts();

    return refusal_explain_ring_from(&facts, errno_number);
}
