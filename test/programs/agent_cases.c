/* Uses the agent in the way that its first argument names. It prints /proc/self/smaps and its open
 * descriptors if the second argument is "inspect". */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <phasor.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CROWD 20

static void call(const char *name)
{
    errno = EDOM;
    phasor_begin(name);
    phasor_end();
    if (errno != EDOM)
        errx(1, "errno changed");
}

static void nested(void)
{
    PHASOR_SCOPE("outer");
    for (int i = 0; i < 3; i++)
        call("inner");
    PHASOR_SCOPE("sleep");
    usleep(20000);
}

static void run_threads(int at_once, void *(*work)(void *))
{
    pthread_t threads[CROWD];
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    for (int i = 0; i < at_once; i++) {
        errno = pthread_create(&threads[i], &small, work, NULL);
        if (errno)
            err(1, "pthread_create");
    }
    for (int i = 0; i < at_once; i++)
        pthread_join(threads[i], NULL);
}

static void *call_once(void *unused)
{
    call("brief");
    return NULL;
}

static void churn(void)
{
    for (int threads = 0; threads < 100000; threads += 4)
        run_threads(4, call_once);
}

static pthread_key_t key;

static void call_in_every_round(void *value)
{
    call("destructor");
    pthread_setspecific(key, value);
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, &key);
    return NULL;
}

static void destructors(void)
{
    pthread_key_create(&key, call_in_every_round);
    for (int threads = 0; threads < 1000; threads++)
        run_threads(1, set_key);
}

static pthread_barrier_t barrier;

/* The stacks are all there before the agent maps anything. */
static void *meet(void *unused)
{
    pthread_barrier_wait(&barrier);
    call("crowd");
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void crowd(void)
{
    pthread_barrier_init(&barrier, NULL, CROWD);
    run_threads(CROWD, meet);
}

static void locked(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        err(77, "mlockall");
    nested();
}

static void replace_itself(void)
{
    phasor_begin("before exec");
    execl("/proc/self/exe", "agent_cases", "nested", NULL);
    err(1, "exec");
}

static void inspect(void)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    DIR *fds = opendir("/proc/self/fd");

    if (!maps || !fds)
        err(1, "/proc/self");
    for (int byte; (byte = getc(maps)) != EOF;)
        putchar(byte);
    for (struct dirent *entry; (entry = readdir(fds));)
        printf("descriptor %s\n", entry->d_name);
    closedir(fds);
    fclose(maps);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "nested", nested }, { "churn", churn },   { "destructors", destructors },
        { "crowd", crowd },   { "locked", locked }, { "exec", replace_itself },
    };

    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof cases[0]; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            if (argc > 2 && strcmp(argv[2], "inspect") == 0)
                inspect();
            return 0;
        }
    }
    errx(2, "no such case");
}
