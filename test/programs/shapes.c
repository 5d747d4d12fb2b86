/* shapes MILLISECONDS PLUGIN...: spends that much CPU time under each of the call chains that are
 * hard to unwind. Each starts at a function named shape_*, and main() calls those. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

#define APART __attribute__((noinline))
/* So that a call before it is no jump. */
#define GO_ON() __asm__ volatile("" ::: "memory")
#define LARGE_BYTES 200000
#define DEPTH 200

static int64_t each_ns;
static volatile size_t large_bytes = LARGE_BYTES;

#define FOR_A_WHILE(work)                                                                          \
    for (int64_t until_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + each_ns;                             \
         now_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns;)                                              \
    work

#define REPEAT(times, work)                                                                        \
    for (int i = 0; i < (times); i++)                                                              \
    work

static APART void work(void)
{
    FOR_A_WHILE(SPIN(200000));
}

/* NOLINTNEXTLINE(misc-no-recursion): that is the shape. */
static APART void shape_recursion(int depth)
{
    if (depth > 1)
        shape_recursion(depth - 1);
    else
        work();
    GO_ON();
}

static APART void handler(int number)
{
    work();
    GO_ON();
}

static APART void shape_signal(void)
{
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
    raise(SIGUSR1);
    GO_ON();
}

static APART void handler_elsewhere(int number)
{
    work();
    GO_ON();
}

static APART void shape_other_stack(void)
{
    static char stack[1 << 16];

    sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL);
    sigaction(SIGUSR2,
              &(struct sigaction){ .sa_handler = handler_elsewhere, .sa_flags = SA_ONSTACK }, NULL);
    raise(SIGUSR2);
    GO_ON();
}

static APART void shape_vdso(void)
{
    FOR_A_WHILE(REPEAT(5000, now_ns(CLOCK_MONOTONIC)));
}

static APART void shape_kernel(void)
{
    FOR_A_WHILE(REPEAT(1000, syscall(SYS_getppid)));
}

/* The callee does next to nothing, so that many samples are in its stub. */
static APART void shape_stub(void)
{
    FOR_A_WHILE(REPEAT(50000, (void)!sched_getcpu()));
}

static APART void *shape_thread(void *nothing)
{
    work();
    GO_ON();
    return NULL;
}

/* As Fortran's automatic arrays, which make the compiler keep a frame pointer. */
static APART void inner_array(void)
{
    char *volatile array = alloca(large_bytes);

    memset(array, 1, large_bytes);
    FOR_A_WHILE(SPIN(200000));
}

static APART void shape_automatic_arrays(void)
{
    char *volatile array = alloca(large_bytes);

    memset(array, 1, large_bytes);
    inner_array();
    GO_ON();
}

static APART void fixed_array(void)
{
    char array[LARGE_BYTES];
    char *volatile start = array;

    memset(start, 1, sizeof array);
    work();
    GO_ON();
}

static APART void shape_fixed_array(void)
{
    fixed_array();
    GO_ON();
}

/* With both, GCC finds the frame through an expression. */
static APART void shape_realigned(void)
{
    _Alignas(256) char aligned[256];
    char *volatile both[] = { aligned, alloca(large_bytes / 1000) };

    work();
    both[0] = both[1];
}

/* Each one takes the place of the one before. */
static APART void shape_plugin(const char *path)
{
#ifndef SHAPES_STATIC
    void *plugin = dlopen(path, RTLD_NOW);

    if (!plugin)
        abort();
    ((void (*)(void (*)(void)))dlsym(plugin, "plugin_enter"))(work);
    dlclose(plugin);
#endif
}

static APART _Noreturn void last_words(void)
{
    work();
    exit(0);
}

/* Its return address lies in whatever comes next. */
static APART void shape_no_return(void)
{
    last_words();
}

int main(int argc, char **argv)
{
    pthread_t thread;

    each_ns = strtol(argv[1], NULL, 10) * 1000000;
    shape_recursion(DEPTH);
    shape_signal();
    shape_other_stack();
    shape_vdso();
    shape_kernel();
    shape_stub();
    pthread_create(&thread, NULL, shape_thread, NULL);
    pthread_join(thread, NULL);
    shape_automatic_arrays();
    shape_fixed_array();
    shape_realigned();
    for (int i = 2; i < argc; i++)
        shape_plugin(argv[i]);
    shape_no_return();
}
