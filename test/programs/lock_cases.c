/* Uses each kind of pthread lock a known number of times, in a phase of its own. Its allocator
 * locks, from before any constructor, unless it is linked statically. */
#include <assert.h>
#include <errno.h>
#include <layout.h>
#include <phasor_runtime.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define EXPECT(call, result) ((call) == (result) ? (void)0 : abort())
#define LOCK(mutex) EXPECT(pthread_mutex_lock(mutex), 0)
#define UNLOCK(mutex) EXPECT(pthread_mutex_unlock(mutex), 0)

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static const struct timespec past;
static bool allocator_rests; /* while only a runtime is to lock */

#ifdef LOCKING_ALLOCATOR
static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
void *__libc_calloc(size_t count, size_t size_bytes);

void *calloc(size_t count, size_t size_bytes)
{
    if (allocator_rests)
        return __libc_calloc(count, size_bytes);
    LOCK(&heap);
    void *memory = __libc_calloc(count, size_bytes);

    UNLOCK(&heap);
    return memory;
}

void *malloc(size_t size_bytes)
{
    return calloc(1, size_bytes);
}

static void before_constructors(void)
{
    LOCK(&first);
    UNLOCK(&first);
}

__attribute__((section(".preinit_array"), used)) static void (*early)(void) = before_constructors;
#endif

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    EXPECT(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

/* No query shows objects, so this reads the agent's memory. */
static void expect_object(const char *phase, const void *object)
{
    const struct layout_area *area = phasor_context_get().area;
    const struct layout_node *node = &area->nodes[area->node_count - 1];

    while (node > area->nodes && strcmp(area->names + node->name_offset, phase) != 0)
        node--;
    assert(node->object == (uintptr_t)object);
}

static void *count_up(void *data)
{
    static long count;
    PHASOR_SCOPE("contended");

    for (int i = 0; i < 5000; i++) {
        LOCK(&first); /* site: lock */
        count++;
        UNLOCK(&first);
    }
    pthread_barrier_wait(data);
    expect_object("barrier_wait", data);
    assert(count == 15000);
    return NULL;
}

static void contended(void)
{
    pthread_barrier_t barrier;
    pthread_t threads[3];

    pthread_barrier_init(&barrier, NULL, 3);
    for (int i = 0; i < 3; i++)
        threads[i] = start(count_up, &barrier);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void forms(void)
{
    PHASOR_SCOPE("forms");
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_spinlock_t spin;

    errno = EDOM;
    EXPECT(pthread_mutex_trylock(&first), 0);
    EXPECT(pthread_mutex_trylock(&first), EBUSY);
    EXPECT(pthread_mutex_timedlock(&first, &past), ETIMEDOUT);
    EXPECT(pthread_mutex_clocklock(&first, CLOCK_THREAD_CPUTIME_ID, &past), EINVAL);
    EXPECT(pthread_cond_timedwait(&condition, &first, &past), ETIMEDOUT);
    EXPECT(pthread_cond_clockwait(&condition, &first, CLOCK_MONOTONIC, &past), ETIMEDOUT);
    UNLOCK(&first);
    expect_object("lock_wait", &first);
    expect_object("lock_hold", &first);
    expect_object("cond_wait", &condition);
    pthread_spin_init(&spin, 0);
    EXPECT(pthread_spin_lock(&spin), 0);
    EXPECT(pthread_spin_trylock(&spin), EBUSY);
    EXPECT(pthread_spin_unlock(&spin), 0);
    EXPECT(pthread_rwlock_rdlock(&rwlock), 0);
    EXPECT(pthread_rwlock_tryrdlock(&rwlock), 0);
    EXPECT(pthread_rwlock_trywrlock(&rwlock), EBUSY);
    EXPECT(pthread_rwlock_timedwrlock(&rwlock, &past), ETIMEDOUT);
    EXPECT(pthread_rwlock_unlock(&rwlock), 0);
    EXPECT(pthread_rwlock_unlock(&rwlock), 0);
    EXPECT(pthread_rwlock_wrlock(&rwlock), 0);
    EXPECT(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &past), EDEADLK);
    EXPECT(pthread_rwlock_unlock(&rwlock), 0);
    expect_object("lock_hold", &rwlock);
    assert(errno == EDOM);
}

static void *lock_and_exit(void *mutex)
{
    PHASOR_SCOPE("kinds");

    LOCK(mutex);
    return NULL;
}

static void kinds(void)
{
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, robust;
    pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    pthread_join(start(lock_and_exit, &robust), NULL);
    PHASOR_SCOPE("kinds");

    EXPECT(pthread_mutex_lock(&robust), EOWNERDEAD);
    UNLOCK(&robust);
    EXPECT(pthread_mutex_lock(&robust), ENOTRECOVERABLE);
    LOCK(&recursive);
    LOCK(&recursive);
    UNLOCK(&recursive);
    phasor_begin("still_held");
    phasor_end();
    UNLOCK(&recursive);
    LOCK(&checking);
    EXPECT(pthread_mutex_lock(&checking), EDEADLK);
    UNLOCK(&checking);
    EXPECT(pthread_mutex_unlock(&checking), EPERM);
}

static void crossed(void)
{
    LOCK(&first);
    phasor_begin("crossed");
    LOCK(&second);
    UNLOCK(&first);
    phasor_end();
    phasor_begin("holds_one");
    phasor_end();
    UNLOCK(&second);
}

static void *unlock(void *mutex)
{
    UNLOCK(mutex);
    return NULL;
}

static void handed_over(void)
{
    LOCK(&first);
    pthread_join(start(unlock, &first), NULL);
    PHASOR_SCOPE("handed_over");

    LOCK(&second);
    UNLOCK(&second);
}

static void clean_up(void *mutex)
{
    phasor_begin("cleanup");
    phasor_end();
    UNLOCK(mutex);
}

static void *wait_for_ever(void *has_lock)
{
    phasor_begin("cancelled");
    LOCK(&first);
    pthread_cleanup_push(clean_up, &first);
    sem_post(has_lock);
    while (pthread_cond_wait(&condition, &first) == 0)
        continue;
    pthread_cleanup_pop(false);
    return NULL;
}

static void cancelled(void)
{
    sem_t has_lock;

    sem_init(&has_lock, 0, 0);
    pthread_t thread = start(wait_for_ever, &has_lock);

    sem_wait(&has_lock);
    LOCK(&first);
    UNLOCK(&first);
    usleep(30000);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
}

static void lock_first(void)
{
    LOCK(&first);
}

static void unlock_first(void)
{
    UNLOCK(&first);
}

static void reset_first(void)
{
    pthread_mutex_init(&first, NULL);
}

static void forked(void)
{
    int status;

    pthread_atfork(lock_first, unlock_first, reset_first);
    if (fork() == 0) {
        phasor_begin("child");
        lock_first();
        unlock_first();
        _exit(0);
    }
    wait(&status);
    assert(status == 0);
}

static volatile sig_atomic_t signals;

static void on_signal(int number)
{
    LOCK(&second);
    signals++;
    UNLOCK(&second);
}

static void interrupted(void)
{
    PHASOR_SCOPE("interrupted");

    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
    ualarm(200, 200);
    while (signals < 100) {
        lock_first();
        unlock_first();
    }
    ualarm(0, 0);
    signal(SIGALRM, SIG_IGN);
}

#if defined(__x86_64__) && defined(LOCKING_ALLOCATOR)
__asm__(".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
int old_timedwait(void **condition, pthread_mutex_t *mutex, const struct timespec *until);
#else
#define old_timedwait(unused, ...)                                                                 \
    (*(unused) = &first, pthread_cond_timedwait(&condition, __VA_ARGS__))
#endif

/* The old kind of condition variable is a pointer to the new kind, which its first use sets. */
static void old(void)
{
    PHASOR_SCOPE("old");
    void *pointer[8] = { NULL };

    LOCK(&first);
    EXPECT(old_timedwait(pointer, &first, &past), ETIMEDOUT);
    UNLOCK(&first);
    assert((uintptr_t)pointer[0] > 4096);
}

void lock_here_and_on_a_thread(void *(*function)(void *)) __attribute__((weak));

static void *lock_for_runtime(void *unused)
{
    PHASOR_SCOPE("runtime");

    lock_first();
    unlock_first();
    return NULL;
}

static void runtime(void)
{
    PHASOR_SCOPE("runtime");

    allocator_rests = true;
    if (phasor_call_begin("call", NULL, 0, PHASOR_NO_PEER, PHASOR_NO_MESSAGE)) {
        lock_first();
        unlock_first();
        pthread_join(start(lock_for_runtime, NULL), NULL);
        phasor_call_end();
    }
    if (lock_here_and_on_a_thread)
        lock_here_and_on_a_thread(lock_for_runtime);
}

int main(void)
{
    contended();
    forms();
    kinds();
    crossed();
    handed_over();
    cancelled();
    forked();
    interrupted();
    old();
    runtime();
    phasor_begin("holds_none");
    phasor_end();
    return 0;
}
