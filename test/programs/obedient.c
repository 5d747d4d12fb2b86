/* Does what each line of its input says, and answers with a line once it has:
 *   begin NAME, end    calls N (of the phase "step")    spin MS (of CPU time)
 *   threads N (each one call of "brief")    fork N (a child with N calls of "step")
 *   hide (from its own user)    exec (itself)    die */
#include <phasor.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

__attribute__((noinline)) static void obedient_spin(long ms)
{
    int64_t until_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;

    while (now_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
        SPIN(50000);
}

static void make_calls(long count)
{
    while (count-- > 0) {
        PHASOR_SCOPE("step");
    }
}

static void *be_brief(void *unused)
{
    PHASOR_SCOPE("brief");
    return NULL;
}

static void start_threads(long count)
{
    for (pthread_t thread; count-- > 0 && !pthread_create(&thread, NULL, be_brief, NULL);)
        pthread_join(thread, NULL);
}

static void fork_child(long calls)
{
    if (fork() == 0) {
        make_calls(calls);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    char line[512];

    setvbuf(stdin, NULL, _IONBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        char *argument = line, *verb = strsep(&argument, " \n");
        long number = strtol(argument, NULL, 10);

        if (!strcmp(verb, "begin"))
            phasor_begin(strsep(&argument, "\n"));
        else if (!strcmp(verb, "end"))
            phasor_end();
        else if (!strcmp(verb, "calls"))
            make_calls(number);
        else if (!strcmp(verb, "spin"))
            obedient_spin(number);
        else if (!strcmp(verb, "threads"))
            start_threads(number);
        else if (!strcmp(verb, "fork"))
            fork_child(number);
        else if (!strcmp(verb, "hide"))
            prctl(PR_SET_DUMPABLE, 0);
        else if (!strcmp(verb, "die"))
            raise(SIGKILL);
        else if (strcmp(verb, "exec") != 0)
            return 2;
        puts("done");
        fflush(stdout);
        if (!strcmp(verb, "exec"))
            execv(argv[0], argv);
    }
    return 0;
}
