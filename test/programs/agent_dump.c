/* Reads the agent's memory on standard input with the real reader, and prints one line for each
 * total and each kind of loss: "PATH<tab>CALLS<tab>WALL_NS", or "loss NAME<tab>COUNT<tab>0". */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "collect/agent_reader.h"

static void print_path(const struct phase_path *path)
{
    if (path->parent) {
        print_path(path->parent);
        putchar('/');
    }
    fputs(path->name, stdout);
}

int main(void)
{
    struct agent_clock *clock = agent_clock_new();
    g_autoptr(GError) error = NULL;
    struct agent_reader *reader = agent_reader_new(STDIN_FILENO, clock, &error);
    g_autoptr(GArray) totals = g_array_new(false, false, sizeof(struct phase_total));
    g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(struct phase_cursor));
    struct agent_reading reading = { .totals = totals, .cursors = cursors };

    if (!reader) {
        fprintf(stderr, "agent_dump: %s\n", error->message);
        return 1;
    }
    agent_reader_read(reader, 0, &reading);
    for (guint i = 0; i < totals->len; i++) {
        const struct phase_total *total = &g_array_index(totals, struct phase_total, i);

        print_path(total->path);
        printf("\t%" PRIu64 "\t%" PRIu64 "\n", total->calls, total->wall_ns);
    }
    for (int kind = 0; kind < LOSS_KINDS; kind++) {
        if (reading.losses[kind])
            printf("loss %s\t%" PRIu64 "\t0\n", loss_infos[kind].name, reading.losses[kind]);
    }
    return 0;
}
