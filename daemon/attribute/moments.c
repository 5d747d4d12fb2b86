#include "attribute/moments.h"

#include <math.h>

#define MEMORY_S 1800.0
/* Less would in time be a denormal number, which is slow. */
#define NEGLIGIBLE 1e-40

void moments_add(struct moments *moments, const double reading[MATRIX_SIZE], double span_s,
                 double weight)
{
    double change[MATRIX_SIZE];

    for (int i = 0; i < MATRIX_SIZE; i++) {
        change[i] = reading[i] - moments->latest[i];
        moments->latest[i] = reading[i];
    }
    matrix_add_square(&moments->products, reading, weight, MATRIX_SIZE);
    matrix_add_square(&moments->changes, change, weight, MATRIX_SIZE);
    moments->readings++;
    moments->span_s += span_s;
    moments->peak_w = fmax(moments->peak_w, reading[MOMENT_POWER]);
}

static void scale(struct matrix *sums, double factor)
{
    for (int i = 0; i < MATRIX_SIZE; i++) {
        for (int j = 0; j < MATRIX_SIZE; j++)
            sums->at[i][j] = fabs(sums->at[i][j]) < NEGLIGIBLE ? 0 : sums->at[i][j] * factor;
    }
}

void moments_age(struct moments *moments, double span_s)
{
    double keep = exp(-span_s / MEMORY_S);

    scale(&moments->products, keep);
    scale(&moments->changes, keep);
    scale(&moments->blur, keep);
    moments->readings *= keep;
    moments->span_s *= keep;
}

static void fold(double *rest, double *part)
{
    *rest += *part;
    *part = 0;
}

void moments_drop_term(struct moments *moments, int term)
{
    struct matrix *all[] = { &moments->products, &moments->changes, &moments->blur };

    for (int k = 0; k < 3; k++) {
        for (int i = 0; i < MATRIX_SIZE; i++)
            fold(&all[k]->at[i][TERM_REST], &all[k]->at[i][term]);
        for (int j = 0; j < MATRIX_SIZE; j++)
            fold(&all[k]->at[TERM_REST][j], &all[k]->at[term][j]);
    }
    fold(&moments->latest[TERM_REST], &moments->latest[term]);
}
