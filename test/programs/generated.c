/* Runs a loop from anonymous memory and from a memfd, and names each in a perf map as it goes.
 * Usage: generated PREFIX */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define CODE_BYTES 128

static __attribute__((noinline)) void loop(void)
{
    SPIN(1000000);
}

static void run_copy(FILE *map, int fd, const char *prefix, const char *name)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

    if (code == MAP_FAILED)
        err(1, "mmap");
    memcpy(code, (void *)loop, CODE_BYTES);
    __builtin___clear_cache(code, code + CODE_BYTES);
    if (fprintf(map, "%p %x %s %s\n", (void *)code, CODE_BYTES, prefix, name) < 0 || fflush(map))
        err(1, "writing the map");
    while (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 500000000)
        ((void (*)(void))code)();
}

int main(int count, char **arguments)
{
    char path[32];
    int fd = memfd_create("code", 0);

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");

    if (count != 2 || !map || fd < 0 || ftruncate(fd, 4096) < 0)
        err(1, "starting");
    run_copy(map, -1, arguments[1], "anonymous");
    run_copy(map, fd, arguments[1], "shared");
    /* Stays until the test has its answers, since only a live process's files can be found. */
    puts("done");
    return fflush(stdout) || getchar() != EOF || fclose(map) || unlink(path);
}
