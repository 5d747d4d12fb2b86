/* Finds the sysfs and procfs trees recorded on real nodes, which are kept beside the checkout. */
#pragma once

#include "unit.h"

#define RECORDED_DIR "../shared/recorded"

static inline void recorded_or_skip(void)
{
    if (!g_file_test(RECORDED_DIR, G_FILE_TEST_IS_DIR)) {
        print_message("skipped: there are no recorded trees in " RECORDED_DIR "\n");
        skip();
    }
}
