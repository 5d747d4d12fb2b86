#include "symbols/walk.h"

static void enter_phase(struct walk *walk, const char *name, struct phase_table *phases)
{
    bool is_full = walk->depth == WALK_DEPTH_MAX;

    walk->path =
        phase_table_child(phases, is_full ? walk->path->parent : walk->path, name, PHASE_INFERRED);
    walk->depth += !is_full;
}

static bool calls_body(enum call call)
{
    return call == CALL_WORKER || call == CALL_REGION || call == CALL_BODY;
}

static bool is_region(enum call call)
{
    return call == CALL_FORK || calls_body(call);
}

static bool is_messaging(enum runtime runtime)
{
    return runtime == RUNTIME_MPI || runtime == RUNTIME_SHMEM;
}

/* Adds the phase that could not be told while more of the runtime's frames might follow. */
static void leave_runtime(struct walk *walk, bool is_to_program, struct phase_table *phases)
{
    if (is_messaging(walk->runtime) && !walk->is_named) {
        enter_phase(walk, walk->runtime == RUNTIME_MPI ? "MPI" : "shmem", phases);
    } else if (walk->runtime == RUNTIME_OPENMP && walk->call != CALL_LOCK &&
               !(is_to_program && calls_body(walk->last_call))) {
        /* All that a region does besides its body is to wait for the team. */
        bool waits = walk->is_at_barrier || is_region(walk->call);

        if (waits)
            enter_phase(walk, "omp_barrier", phases);
        if (is_to_program && (waits || walk->runs_tasks))
            enter_phase(walk, "omp_task", phases);
    }
    walk->runtime = RUNTIME_NONE;
}

static void enter_runtime(struct walk *walk, struct role role, struct phase_table *phases)
{
    walk->runtime = role.runtime;
    walk->call = role.call;
    walk->is_named = walk->is_at_barrier = walk->runs_tasks = false;
    if (is_region(role.call))
        enter_phase(walk, WALK_REGION_PHASE, phases);
    else if (role.call == CALL_LOCK)
        enter_phase(walk, "lock_wait", phases);
    else if (role.call == CALL_CONDITION)
        enter_phase(walk, "cond_wait", phases);
    else if (role.call == CALL_BARRIER && role.runtime == RUNTIME_PTHREAD)
        enter_phase(walk, "barrier_wait", phases);
}

/* Whether the program's code has taken over. It may have left no frame, by ending in a call. */
static bool is_called_back(const struct walk *walk, struct role role)
{
    if (walk->calls_back && role.runtime == RUNTIME_NONE)
        return true;
    if (walk->runtime != RUNTIME_OPENMP || role.is_kernel)
        return false;
    return walk->last_call == CALL_BODY || is_messaging(role.runtime) ||
           role.runtime == RUNTIME_CUDA ||
           (calls_body(walk->last_call) && role.runtime == RUNTIME_SYSTEM);
}

/* Returns the role, made more exact by coming first. */
static struct role begin(struct walk *walk, struct role role)
{
    if (walk->is_complete && role.runtime == RUNTIME_OPENMP && role.call == CALL_OTHER)
        role.call = CALL_WORKER;
    if (role.call == CALL_WORKER)
        walk->origin = ORIGIN_WORKER;
    else if (walk->is_complete)
        walk->origin = ORIGIN_PROGRAM;
    walk->is_transport = role.runtime == RUNTIME_TRANSPORT;
    walk->has_begun = true;
    return role;
}

void walk_step(struct walk *walk, struct role role, struct phase_table *phases)
{
    if (role.is_agent)
        return;
    if (!walk->has_begun && role.runtime != RUNTIME_SYSTEM)
        role = begin(walk, role);
    if (is_called_back(walk, role))
        leave_runtime(walk, true, phases);
    if (walk->runtime == RUNTIME_NONE && role.runtime > RUNTIME_TRANSPORT &&
        (!walk->is_transport || is_messaging(role.runtime))) {
        walk->is_transport = false;
        enter_runtime(walk, role, phases);
    }
    if (role.runtime == walk->runtime) {
        walk->is_at_barrier |= role.call == CALL_BARRIER;
        walk->runs_tasks |= role.call == CALL_TASK;
        if (role.call == CALL_NAMED && !walk->is_named) {
            char name[RUNTIMES_NAME_BYTES];

            runtimes_call_name(role.symbol, name);
            enter_phase(walk, name, phases);
            walk->is_named = true;
        }
    }
    walk->last_call = role.call;
    walk->calls_back = role.calls_back;
    walk->is_kernel = role.is_kernel;
}

enum state walk_finish(struct walk *walk, struct phase_table *phases)
{
    static const enum state states[] = {
        [RUNTIME_NONE] = STATE_COMPUTE, [RUNTIME_MPI] = STATE_MPI,
        [RUNTIME_SHMEM] = STATE_SHMEM,  [RUNTIME_OPENMP] = STATE_OPENMP,
        [RUNTIME_PTHREAD] = STATE_LOCK, [RUNTIME_CUDA] = STATE_GPU_WAIT,
    };
    enum state state = states[walk->runtime];

    if (state == STATE_OPENMP && walk->call == CALL_LOCK)
        state = STATE_LOCK;
    leave_runtime(walk, false, phases);
    return state == STATE_COMPUTE && walk->is_kernel ? STATE_KERNEL : state;
}
