#include "model/state.h"

const char *const state_names[STATES] = {
    [STATE_UNKNOWN] = "",          [STATE_COMPUTE] = "compute", [STATE_MPI] = "mpi",
    [STATE_SHMEM] = "shmem",       [STATE_OPENMP] = "openmp",   [STATE_LOCK] = "lock",
    [STATE_GPU_WAIT] = "gpu_wait", [STATE_KERNEL] = "kernel",
};
