/* Reads the named groups of events that fit a CPU: the built-in ones, then a site's. */
#pragma once

#include "model/window.h"

#define GROUP_FILE_DEFAULT "/etc/phasor/groups.conf"

enum group_key_kind {
    GROUP_EVENT,   /* event NAME = EVENT [@ RATE] */
    GROUP_EVENTS,  /* events = LIST */
    GROUP_COLUMN,  /* column NAME = FORMULA */
    GROUP_TRAFFIC, /* read, write or read-or-write = LIST */
};

/* The strings in these two last as long as the program. */
struct group_line {
    enum group_key_kind kind;
    enum memory_way way;
    const char *name, *value;
    double busy_hz;
    unsigned number;
};

struct event_group {
    const char *name, *summary, *file;
    GArray *lines; /* struct group_line; NULL if no section of this name fits the CPU */
};

/* As GenuineIntel-6-8F or arm-41-d4f, from the text of /proc/cpuinfo. */
char *group_file_cpu_of(const char *cpuinfo);
/* This node's, unless PHASOR_CPU names another. It lasts as long as the program. */
const char *group_file_cpu(void);

/* Returns struct event_group, each name once. With NULL the site's file is the default one, which
 * may be missing. */
GArray *group_file_load(const char *site_path, const char *cpu, GError **error);
