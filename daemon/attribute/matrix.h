/* Small square matrices. Each function works on the first n rows and columns. */
#pragma once

#include "attribute/terms.h"

#define MATRIX_SIZE (TERMS + 1)

struct matrix {
    double at[MATRIX_SIZE][MATRIX_SIZE];
};

/* The product is neither a nor b. */
void matrix_multiply(struct matrix *product, const struct matrix *a, const struct matrix *b, int n);
void matrix_transpose(struct matrix *matrix, int n);
/* In place. The matrix must not be singular. */
void matrix_invert(struct matrix *matrix, int n);
void matrix_apply(double *result, const struct matrix *matrix, const double *vector, int n);
/* Adds weight × vector × vector'. */
void matrix_add_square(struct matrix *matrix, const double *vector, double weight, int n);
/* vector' × matrix × vector. */
double matrix_form(const struct matrix *matrix, const double *vector, int n);
