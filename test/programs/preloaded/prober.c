/* Asks in both ways whether it has MPI, and prints the answers. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Initialized(int *flag) __attribute__((weak));

int main(void)
{
    int flag = -1;

    if (MPI_Initialized)
        MPI_Initialized(&flag);
    printf("%d %d\n", flag, dlsym(RTLD_DEFAULT, "MPI_Init") != NULL);
}
