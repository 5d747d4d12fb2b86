#include "unit.h"

#include <math.h>

#include "model/each.h"
#include "model/units.h"
#include "replay.h"
#include "store/file.h"

#define PACKAGES_MAX 2
/* The raw clock at the first window's start. */
#define ORIGIN_NS (1000 * NS_PER_S)
#define LEAD_NS (15 * NS_PER_MS)
#define LOOK_AHEAD 15

struct cpu {
    struct subject subject;
    struct task task;
    int64_t task_end_ns, at_ns, sample_ns;
    struct phase_total totals[REPLAY_KINDS];
};

struct package {
    struct domain domain;
    double energy_j, busy_ns; /* since the last reading */
};

struct machine {
    struct replay *replay;
    const struct replay_setup *setup;
    struct cpu cpus[REPLAY_CPUS];
    struct package packages[PACKAGES_MAX];
    int package_count;
    struct domain node, gpu;
    struct phase_path *paths[REPLAY_KINDS];
    struct batch batch;
    struct attribution *attribution;
    struct energy *energy;
    GArray *steps; /* that have not arrived yet */
    int64_t read_ns;
};

static char *name_function(void *data, const struct code_row *row)
{
    return g_strdup_printf("k%d", (int)row->function);
}

static bool is_sampled(const struct machine *machine, int cpu)
{
    return !(machine->setup->unsampled_cpus >> cpu & 1);
}

static void account(struct machine *machine, int number, int64_t length_ns)
{
    struct cpu *cpu = &machine->cpus[number];
    struct package *package =
        &machine->packages[number * machine->package_count / machine->setup->cpus];
    int kind = cpu->task.kind;
    double energy_j = machine->setup->power_w[kind] * length_ns / NS_PER_S;

    package->energy_j += energy_j;
    package->busy_ns += length_ns;
    if (!is_sampled(machine, number))
        return;
    machine->replay->energy_j[kind] += energy_j;
    machine->replay->cpu_s[kind] += (double)length_ns / NS_PER_S;
    cpu->totals[kind].self_ns = cpu->totals[kind].wall_ns += length_ns;
}

static void run_until(struct machine *machine, int number, int64_t until_ns)
{
    struct cpu *cpu = &machine->cpus[number];

    while (cpu->at_ns < until_ns) {
        if (cpu->at_ns == cpu->task_end_ns) {
            cpu->task = machine->setup->next_task(machine->replay, number,
                                                  cpu->at_ns - machine->setup->start_ns);
            cpu->task_end_ns += cpu->task.length_ns;
            if (cpu->task.kind != REPLAY_IDLE) {
                cpu->totals[cpu->task.kind].calls++;
                machine->replay->calls[cpu->task.kind]++;
            }
        }
        int64_t length_ns = MIN(until_ns, cpu->task_end_ns) - cpu->at_ns;

        if (cpu->task.kind != REPLAY_IDLE)
            account(machine, number, length_ns);
        cpu->at_ns += length_ns;
    }
}

static void sample_until(struct machine *machine, int64_t until_ns)
{
    for (;;) {
        struct cpu *cpu = machine->cpus;

        for (int i = 1; i < machine->setup->cpus; i++)
            cpu = machine->cpus[i].sample_ns < cpu->sample_ns ? &machine->cpus[i] : cpu;
        if (cpu->sample_ns >= until_ns)
            break;
        int number = cpu - machine->cpus;

        run_until(machine, number, cpu->sample_ns);
        if (cpu->task.kind != REPLAY_IDLE && is_sampled(machine, number)) {
            struct sample sample = { &cpu->subject,
                                     machine->paths[cpu->task.kind],
                                     .address = cpu->task.kind,
                                     .time_ns = ORIGIN_NS + cpu->sample_ns,
                                     .weight = machine->batch.period_ns,
                                     .tid = number + 1,
                                     .cpu = number };

            g_array_append_val(machine->batch.samples, sample);
            cpu->subject.sampled_ns += sample.weight;
        }
        cpu->sample_ns += machine->batch.period_ns;
    }
    for (int i = 0; i < machine->setup->cpus; i++)
        run_until(machine, i, until_ns);
}

static double gaussian(GRand *random)
{
    double radius = sqrt(-2 * log(1 - g_rand_double(random)));

    return radius * cos(2 * M_PI * g_rand_double(random));
}

static void keep_step(struct machine *machine, struct meter_step step)
{
    const int64_t *gap_ns = machine->setup->gap_ns;

    if (step.end_ns > (uint64_t)ORIGIN_NS + gap_ns[0] &&
        step.start_ns < (uint64_t)ORIGIN_NS + gap_ns[1])
        return;
    step.busy_ns *= !machine->setup->is_daemon;
    machine->replay->measured_uj += step.domain->in_total ? step.energy_uj : 0;
    g_array_append_val(machine->steps, step);
}

static void read_meters(struct machine *machine, int64_t now_ns)
{
    const struct replay_setup *setup = machine->setup;
    double span_s = (double)(now_ns - machine->read_ns) / NS_PER_S;
    struct meter_step node = { &machine->node, ORIGIN_NS + machine->read_ns, ORIGIN_NS + now_ns,
                               setup->node_w * span_s * UJ_PER_J };

    sample_until(machine, now_ns);
    for (int i = 0; i < machine->package_count; i++) {
        struct package *package = &machine->packages[i];
        double noise = fmax(1 + setup->noise * gaussian(machine->replay->random), 0);
        struct meter_step step = { &package->domain, node.start_ns, node.end_ns,
                                   (package->energy_j + setup->idle_w * span_s) * noise * UJ_PER_J,
                                   package->busy_ns };

        keep_step(machine, step);
        node.energy_uj += step.energy_uj;
        node.busy_ns += step.busy_ns;
        package->energy_j = package->busy_ns = 0;
    }
    if (setup->gpu_w > 0) {
        struct meter_step step = { &machine->gpu, node.start_ns, node.end_ns,
                                   setup->gpu_w * span_s * UJ_PER_J };

        keep_step(machine, step);
        node.energy_uj += step.energy_uj;
    }
    if (setup->node_w > 0)
        keep_step(machine, node);
    machine->read_ns = now_ns;
}

static void add_processes(const struct machine *machine, struct window *window)
{
    for (int i = 0; i < machine->setup->cpus; i++) {
        uint32_t uid = REPLAY_UID(i * machine->setup->has_two_users);
        struct job_row job = { uid, JOB_SLURM, 0, uid, T0 * NS_PER_S };
        struct process_row process = { i + 1, uid, i + 1, uid, i, .start_ns = T0 * NS_PER_S };

        g_snprintf(job.name, sizeof job.name, "%u", uid);
        g_array_append_val(window->jobs, job);
        g_array_append_val(window->processes, process);
    }
}

static void check_and_store(struct machine *machine, struct window *window)
{
    int64_t left_uj = 0, by_rules_uj = 0;

    attribution_sum(window);
    EACH (struct energy_row, row, window->energy) {
        assert_true(row->attributed_uj >= 0 && row->idle_uj >= 0 && row->other_uj >= 0);
        left_uj += row->in_total ? row->attributed_uj : 0;
    }
    EACH (struct rule_row, row, window->rules)
        by_rules_uj += row->energy_uj;
    assert_int_equal(by_rules_uj, left_uj);
    EACH (struct usage_row, row, window->usage) {
        assert_true(row->energy_uj >= 0 && row->error_uj >= 0);
        left_uj -= row->energy_uj;
    }
    EACH (struct gpu_row, row, window->gpus)
        left_uj -= row->in_total ? row->energy_uj : 0;
    assert_int_equal(left_uj, 0);
    g_array_set_size(window->code, 0);
    store_rig_write(machine->replay->store, window);
}

static void deliver_steps(struct machine *machine, int64_t until_ns, struct metering *metering)
{
    guint count = 0;

    EACH (struct meter_step, step, machine->steps)
        count += (int64_t)step->end_ns <= ORIGIN_NS + until_ns;
    g_array_append_vals(machine->batch.meter_steps, machine->steps->data, count);
    if (count)
        g_array_remove_range(machine->steps, 0, count);
    metering->has_meters = true;
    metering->read_until_ns = machine->steps->len
                                  ? g_array_index(machine->steps, struct meter_step, 0).start_ns
                                  : (uint64_t)ORIGIN_NS + machine->read_ns;
}

static void close_window(struct machine *machine, int second)
{
    bool is_last = second + 1 == machine->setup->seconds;
    int64_t end_ns = (second + 1) * NS_PER_S;
    struct window *window = store_rig_empty_window(second);

    window_free(machine->batch.window);
    machine->batch.window = window;
    sample_until(machine, end_ns);
    if (is_last && machine->read_ns < end_ns)
        read_meters(machine, end_ns);
    window->metering.start_ns = ORIGIN_NS + end_ns - NS_PER_S;
    deliver_steps(machine, end_ns - !is_last * machine->setup->late_windows * NS_PER_S,
                  &window->metering);
    if (!second)
        add_processes(machine, window);
    for (int i = 0; i < machine->setup->cpus; i++) {
        g_ptr_array_add(machine->batch.subjects, &machine->cpus[i].subject);
        for (int kind = 0; kind < REPLAY_KINDS; kind++) {
            struct phase_row row = { i + 1, machine->cpus[i].totals[kind] };

            machine->cpus[i].totals[kind] = (struct phase_total){ 0 };
            row.total.tid = i + 1;
            row.total.peer = -1;
            if (row.total.wall_ns && (row.total.path = phase_path_ref(machine->paths[kind])))
                g_array_append_val(window->phases, row);
        }
    }
    if (machine->setup->gpu_w > 0) {
        struct gpu_report report = { 0, NS_PER_S,
                                     .clients =
                                         g_array_new(FALSE, FALSE, sizeof(struct gpu_client)) };

        g_array_append_val(report.clients, ((struct gpu_client){ 1, 1, 1, GPU_UNKNOWN }));
        g_array_append_val(machine->batch.gpu_reports, report);
    }
    window = attribution_close(machine->attribution, &machine->batch);
    batch_reset(&machine->batch);
    /* Without an agent, the thread's number shows the kind in the store. */
    EACH (struct code_row, row, window->code) {
        row->function = row->leaf.address;
        if (machine->setup->lacks_agent)
            row->usage.series.tid = row->function + 1;
    }
    energy_add(machine->energy, window, is_last);
    int held = machine->replay->held + 1;

    for (; (window = energy_take(machine->energy)); held--)
        check_and_store(machine, window);
    machine->replay->held = is_last ? machine->replay->held : held;
    machine->replay->most_held = MAX(machine->replay->most_held, held);
}

static void build(struct machine *machine)
{
    static const char *const names[PACKAGES_MAX] = { "package-0", "package-1" };
    const struct replay_setup *setup = machine->setup;

    batch_init(&machine->batch);
    machine->batch.period_ns = NS_PER_S / (setup->is_daemon ? 99 : 499);
    machine->batch.cpus = setup->cpus;
    machine->node = (struct domain){ "node", "replay", true, .gpu = GPU_NONE };
    machine->gpu = (struct domain){ "gpu-0", "replay", false, &machine->node, 0 };
    for (int i = 0; i < machine->package_count; i++)
        machine->packages[i].domain = (struct domain){
            names[i],           "replay",
            setup->node_w <= 0, setup->node_w > 0 ? &machine->node : NULL,
            GPU_NONE,           setup->packages ? g_array_new(FALSE, FALSE, sizeof(uint16_t)) : NULL
        };
    for (uint16_t i = 0; i < (uint16_t)setup->cpus; i++) {
        machine->cpus[i] = (struct cpu){
            { i + 1, .owner = REPLAY_UID(i * setup->has_two_users), .alive_ns = NS_PER_S },
            { REPLAY_IDLE },
            setup->start_ns,
            .sample_ns = g_rand_int_range(machine->replay->random, 1, machine->batch.period_ns)
        };
        if (setup->packages)
            g_array_append_val(
                (GArray *)machine->packages[i * setup->packages / setup->cpus].domain.cpus, i);
    }
    for (int kind = 0; kind < REPLAY_KINDS && !setup->lacks_agent; kind++) {
        g_autofree char *name = g_strdup_printf("k%d", kind);

        machine->paths[kind] = phase_path_new(NULL, name, PHASE_USER);
    }
}

static void dismantle(struct machine *machine)
{
    for (int kind = 0; kind < REPLAY_KINDS; kind++)
        phase_path_unref(machine->paths[kind]);
    for (int i = 0; i < machine->setup->packages; i++)
        g_array_unref((GArray *)machine->packages[i].domain.cpus);
    batch_clear(&machine->batch);
    attribution_free(machine->attribution);
    energy_free(machine->energy);
    g_array_unref(machine->steps);
}

struct replay *replay_run(struct replay_setup setup)
{
    struct replay *replay = g_new0(struct replay, 1);
    g_autofree struct machine *machine = g_new0(struct machine, 1);
    int64_t step_ns = setup.step_ns ?: setup.is_daemon ? NS_PER_S : 20 * NS_PER_MS;
    int64_t due_ns = step_ns - LEAD_NS % step_ns;

    *replay = (struct replay){ setup, g_rand_new_with_seed(setup.seed) };
    store_rig_new((void **)&replay->store);
    store_rig_start(replay->store);
    *machine = (struct machine){
        replay,
        &replay->setup,
        .package_count = MAX(setup.packages, 1),
        .attribution = attribution_new(),
        .energy = energy_new(setup.is_daemon ? 0 : LOOK_AHEAD, name_function, NULL),
        .steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step)),
    };
    build(machine);
    for (int second = 0; second < setup.seconds; second++) {
        for (; due_ns <= (second + 1) * NS_PER_S; due_ns += step_ns)
            read_meters(machine, due_ns);
        close_window(machine, second);
    }
    dismantle(machine);
    assert_near(replay_ask(replay, "measured_j", "energy by=") * UJ_PER_J, replay->measured_uj,
                0.1);
    return replay;
}

void replay_free(struct replay *replay)
{
    store_rig_free((void **)&replay->store);
    g_rand_free(replay->random);
    g_free(replay);
}

json_t *replay_answer(const struct replay *replay, uint32_t uid, const char *words)
{
    g_autoptr(sqlite3) db = store_open_to_read(replay->store->path, NULL);

    return query_store_ask(db, uid, words);
}

double replay_ask(const struct replay *replay, const char *column, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *words = g_strdup_vprintf(format, args);

    va_end(args);
    return store_rig_ask(replay->store, ADMINISTRATOR, words, column);
}
