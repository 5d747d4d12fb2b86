#include "model/loss.h"

const struct loss_info loss_infos[LOSS_KINDS] = {
    [LOSS_SAMPLES] = { "lost_samples", "records were lost on this node because a ring was full" },
    [LOSS_THROTTLED] = { "throttled_samples",
                         "samples (an estimate) were not taken because the kernel throttled "
                         "sampling; see kernel.perf_event_max_sample_rate" },
    [LOSS_WINDOWS] = { "lost_windows", "seconds were measured but could not be stored" },
    [LOSS_GPU_READINGS] = { "lost_gpu_readings",
                            "times a GPU's processes could not be listed, and its energy went to "
                            "none of them; `phasor pause` was in force, or `phasor doctor` says "
                            "why" },
    [LOSS_GPU_STRANGERS] = { "unknown_gpu_processes",
                             "times a GPU had a process that cannot be found in this pid "
                             "namespace; its share is other_j" },
    [LOSS_GPU_SHARES] = { "even_gpu_shares",
                          "times a process got an equal share of a GPU, since the driver does not "
                          "say how its work divides, as with MIG, MPS and in containers" },
    [LOSS_COUNTERS_YIELDED] = { "counters_yielded_s",
                                "seconds lack hardware counts: phasord had left the counters to "
                                "a program that used them itself" },
    [LOSS_COUNTERS_PAUSED] = { "counters_paused_s",
                               "seconds lack hardware counts because of `phasor pause`" },
    [LOSS_COUNTERS_ESTIMATED] = { "counters_estimated_s",
                                  "seconds of hardware counts are estimates: the PMU cannot "
                                  "sample, so each CPU's were shared out by CPU time" },
    [LOSS_FALLBACK_SAMPLES] = { "fallback_samples",
                                "samples were split between phases by the exact totals, because "
                                "the thread's phase changes were not on record" },
    [LOSS_PHASES_TOO_DEEP] = { "phases_too_deep",
                               "phases were nested past the agent's limit, or began in a signal "
                               "handler that had interrupted the agent; their time is in the "
                               "phase around them" },
    [LOSS_PHASES_TOO_MANY] = { "phases_too_many",
                               "phases came after the agent's limit of names or paths; their time "
                               "is in the phase around them" },
    [LOSS_PHASES_NO_THREAD] = { "phases_without_thread",
                                "phases ran on threads past the agent's limit or the process's "
                                "resource limits, and were not timed" },
    [LOSS_UNMATCHED_ENDS] = { "unmatched_ends", "calls of phasor_end had no open phase" },
    [LOSS_PEERS] = { "messages_without_peer", "messages came after the limit of totals by "
                                              "peer; they are counted with peer null" },
    [LOSS_UNWRAPPED_MPI] = { "unwrapped_mpi",
                             "processes ran without exact MPI calls, since no installed wrappers "
                             "fit their MPI library; `phasor-wrap mpicc` builds them" },
    [LOSS_UNWRAPPED_SHMEM] = { "unwrapped_shmem",
                               "processes ran without exact OpenSHMEM calls, since no installed "
                               "wrappers fit their library; `phasor-wrap oshcc` builds them" },
    [LOSS_AGENT_UNREADABLE] = { "agent_errors",
                                "readings of an agent were refused: its memory is damaged or from "
                                "another version, or its user is past a limit" },
    [LOSS_OVER_QUOTA] = { "over_quota",
                          "samples and phase calls came after their job had reached the store's "
                          "hourly limit of threads or phases, or their user that of stacks; they "
                          "are in the totals, with thread null, as phase [other] or without "
                          "callers" },
    [LOSS_DETAIL] = { "calls_without_detail",
                      "calls came after their job had reached the store's hourly limit of sites "
                      "and sizes; they are in the totals, with size null, or size and site" },
    [LOSS_LATE_READINGS] = { "late_readings",
                             "times a process's wrapped calls were left for a later second, since "
                             "its user has very many totals; none is lost, but they count up to a "
                             "minute late" },
};
