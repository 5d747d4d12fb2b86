/* An OpenMP Jacobi sweep with a barrier every fraction of a millisecond, which passes any delay of
 * one thread on to all. */
#include <stdio.h>

#define SIDE 512
#define SWEEPS 20000

static double grids[2][SIDE][SIDE];

int main(void)
{
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++)
            grids[0][i][j] = grids[1][i][j] = i ? 1 : 2;
    }
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        double(*from)[SIDE] = grids[sweep % 2], (*to)[SIDE] = grids[1 - sweep % 2];

#pragma omp parallel for
        for (int i = 1; i < SIDE - 1; i++) {
            for (int j = 1; j < SIDE - 1; j++)
                to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
        }
    }
    printf("%f\n", grids[0][1][SIDE / 2]);
    return 0;
}
