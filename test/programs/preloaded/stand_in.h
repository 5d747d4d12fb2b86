/* The functions of stand_in.c. */
#pragma once

int MPI_Init(void *argc, void *argv);
int MPI_Pcontrol(int level, ...);
