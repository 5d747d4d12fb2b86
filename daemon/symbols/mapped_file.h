/* Opens the very file that a process mapped. It may wait for a file system. */
#pragma once

#include <sys/stat.h>

#include "model/mapping.h"
#include "opener/opener.h"

/* Returns a descriptor and its status, or a negative number. */
int mapped_file_open(struct opener *opener, const struct mapping *mapping, uint32_t pid,
                     uint64_t address, struct stat *status);
