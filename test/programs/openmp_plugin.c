/* A plug-in whose threads have their numbers only if its regions start in its own runtime. */
#include <omp.h>

int add_thread_numbers(void);

int add_thread_numbers(void)
{
    int sum = 0;

#pragma omp parallel num_threads(3)
    {
#pragma omp barrier
#pragma omp critical
        sum += omp_get_thread_num();
    }
    return sum;
}

/* The loader's lock is held here. */
__attribute__((constructor)) static void on_load(void)
{
    add_thread_numbers();
}
