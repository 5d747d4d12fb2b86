/* Loads and unloads a library twice. Each time, a thread that used it exits afterwards, and the
 * process forks: both would run the agent's code if it had left a callback behind. */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *use_and_unload(void *path)
{
    void *library = dlopen(path, RTLD_NOW);

    if (!library)
        errx(1, "%s", dlerror());
    ((void (*)(void))dlsym(library, "plugin_work"))();
    dlclose(library);
    return NULL;
}

int main(int argc, char **argv)
{
    int status = 0;

    for (int round = 0; round < 2 && status == 0; round++) {
        pthread_t thread;

        pthread_create(&thread, NULL, use_and_unload, argv[1]);
        pthread_join(thread, NULL);
        if (fork() == 0)
            _exit(0);
        wait(&status);
    }
    return status != 0;
}
