/* Calls stand_in.c, as a program or as a plug-in. */
#include <errno.h>

#include "stand_in.h"

int main(void)
{
    errno = EDOM;
    return MPI_Init(0, 0) ||
           MPI_Pcontrol(7, 1, .5, 2, 1., 3, 1.5, 4, 2., 5, 2.5, 6, 3., 7, 3.5, 8, 4., 9, 4.5, 10,
                        5.) != 17 ||
           errno != EDOM;
}
