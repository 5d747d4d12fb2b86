/* Sorts the tables of a file, which have tens of thousands of rows that begin with an address. */
#pragma once

#include <glib.h>

/* The elements start with a uint64_t, by which `compare` orders them first. */
void by_start_sort(GArray *rows, GCompareFunc compare);
