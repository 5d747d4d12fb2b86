/* faults BURSTS PAIRS PAUSE_MS: 1 ms phases alternate, and only one touches new pages. Prints the
 * kernel's count of its page faults. */
#include <phasor.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "spin.h"

#define REGION_BYTES ((size_t)64 << 20)
#define PHASE_NS 1000000

static void run_pair(volatile char *region)
{
    int64_t until_ns = now_ns(CLOCK_MONOTONIC) + PHASE_NS;
    size_t used_bytes = 0;

    phasor_begin("touch");
    for (; used_bytes < REGION_BYTES && now_ns(CLOCK_MONOTONIC) < until_ns;
         used_bytes += getpagesize())
        region[used_bytes] = 1;
    phasor_end();
    phasor_begin("compute");
    madvise((void *)region, used_bytes, MADV_DONTNEED);
    while (now_ns(CLOCK_MONOTONIC) < until_ns + PHASE_NS)
        continue;
    phasor_end();
}

int main(int argc, char **argv)
{
    char *region =
        mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rusage usage;

    if (argc != 4 || region == MAP_FAILED)
        return 2;
    madvise(region, REGION_BYTES, MADV_NOHUGEPAGE);
    for (long burst = strtol(argv[1], NULL, 10); burst > 0; burst--) {
        for (long pair = strtol(argv[2], NULL, 10); pair > 0; pair--)
            run_pair(region);
        usleep(1000 * strtol(argv[3], NULL, 10));
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_minflt + usage.ru_majflt);
    return 0;
}
