/* Runs a loop from anonymous memory and from a memfd, and names each in a perf map as it goes. A
 * child that inherits both runs them first, under names of its own. Usage: generated PREFIX */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define CODE_BYTES 128

static __attribute__((noinline)) void loop(void)
{
    SPIN(1000000);
}

static char *copy_loop(int fd)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

    if (code == MAP_FAILED)
        err(1, "mmap");
    memcpy(code, (void *)loop, CODE_BYTES);
    __builtin___clear_cache(code, code + CODE_BYTES);
    return code;
}

static void run_copy(FILE *map, char *code, const char *prefix, const char *name)
{
    int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

    if (fprintf(map, "%p %x %s %s\n", (void *)code, CODE_BYTES, prefix, name) < 0 || fflush(map))
        err(1, "writing the map");
    while (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 200000000)
        ((void (*)(void))code)();
}

int main(int count, char **arguments)
{
    char path[32], byte;
    int fd = memfd_create("code", 0), turn[2];

    if (count != 2 || fd < 0 || ftruncate(fd, 4096) < 0 || pipe(turn) < 0)
        err(1, "starting");
    char *anonymous = copy_loop(-1), *shared = copy_loop(fd);
    pid_t child = fork();

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");

    if (!map || child < 0 || (child && read(turn[0], &byte, 1) != 1))
        err(1, "forking");
    run_copy(map, anonymous, arguments[1], child ? "anonymous" : "child's anonymous");
    run_copy(map, shared, arguments[1], child ? "shared" : "child's shared");
    /* Stays until the test has its answers, since only a live process's files can be found. */
    return write(turn[1], "", 1) != 1 || getchar() != EOF || (child && wait(NULL) != child);
}
