/* What else may be in a program: another OMPT tool, and a runtime that locks for itself. */
#include <pthread.h>
#include <stdio.h>

void *ompt_start_tool(unsigned version, const char *runtime);
void lock_here_and_on_a_thread(void *(*function)(void *));

static int initialize(void)
{
    puts("other tool");
    return 1;
}

static void finalize(void)
{
}

void *ompt_start_tool(unsigned version, const char *runtime)
{
    static void *result[3] = { initialize, finalize };

    return result;
}

void lock_here_and_on_a_thread(void *(*function)(void *))
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;

    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}
