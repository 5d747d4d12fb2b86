#include "attribute/matrix.h"

#include <math.h>
#include <string.h>

static void add_multiple(double *restrict row, const double *restrict other, double factor, int n)
{
    for (int j = 0; factor != 0 && j < n; j++)
        row[j] += factor * other[j];
}

static void swap(double *a, double *b)
{
    double was = *a;

    *a = *b;
    *b = was;
}

void matrix_multiply(struct matrix *product, const struct matrix *a, const struct matrix *b, int n)
{
    for (int i = 0; i < n; i++) {
        memset(product->at[i], 0, sizeof product->at[i]);
        for (int k = 0; k < n; k++)
            add_multiple(product->at[i], b->at[k], a->at[i][k], n);
    }
}

void matrix_transpose(struct matrix *matrix, int n)
{
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++)
            swap(&matrix->at[i][j], &matrix->at[j][i]);
    }
}

/* Gauss-Jordan elimination. Exchanging rows on the way exchanges the result's columns. */
void matrix_invert(struct matrix *matrix, int n)
{
    double(*at)[MATRIX_SIZE] = matrix->at;
    int pivots[MATRIX_SIZE];

    for (int k = 0; k < n; k++) {
        pivots[k] = k;
        for (int i = k + 1; i < n; i++)
            pivots[k] = fabs(at[i][k]) > fabs(at[pivots[k]][k]) ? i : pivots[k];
        for (int j = 0; j < n; j++)
            swap(&at[k][j], &at[pivots[k]][j]);
        double scale = 1 / at[k][k];

        at[k][k] = 1;
        for (int j = 0; j < n; j++)
            at[k][j] *= scale;
        for (int i = 0; i < n; i++) {
            double factor = at[i][k];

            if (i == k)
                continue;
            at[i][k] = 0;
            add_multiple(at[i], at[k], -factor, n);
        }
    }
    for (int k = n - 1; k >= 0; k--) {
        for (int i = 0; i < n; i++)
            swap(&at[i][k], &at[i][pivots[k]]);
    }
}

static double dot(const double *a, const double *b, int n)
{
    double sum = 0;

    for (int i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

void matrix_apply(double *result, const struct matrix *matrix, const double *vector, int n)
{
    for (int i = 0; i < n; i++)
        result[i] = dot(matrix->at[i], vector, n);
}

void matrix_add_square(struct matrix *matrix, const double *vector, double weight, int n)
{
    for (int i = 0; i < n; i++)
        add_multiple(matrix->at[i], vector, weight * vector[i], n);
}

double matrix_form(const struct matrix *matrix, const double *vector, int n)
{
    double sum = 0;

    for (int i = 0; i < n; i++)
        sum += vector[i] * dot(matrix->at[i], vector, n);
    return sum;
}
