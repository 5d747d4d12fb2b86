/* A generated program for store_fill.c: its functions, lines and stacks, and the time of each. */
#pragma once

#include <stdio.h>

#include "model/stack.h"
#include "model/state.h"

#define PHASES 8
#define FUNCTIONS 200
/* One function in ten is a library's: it runs in several phases, and takes the page faults. Every
 * other one of those is MPI's, which half of the phases call, and a fifth are the kernel's. */
#define LIBRARY_EVERY 10
#define LIBRARY_PHASES 4
#define HOT_FUNCTIONS 20
#define HOT_LINES 24
#define COLD_LINES 6
/* A function is reached in two ways in each of its phases. */
#define WAYS 2
#define DEPTH_MIN 10
#define DEPTH_MAX 25
#define CALLS_PER_FUNCTION 4

/* One line of a function, in one phase. */
struct place {
    const struct location *location;
    struct stack *callers[WAYS];
    int phase;
    enum state state;
    double time_share, fault_share;
};

struct program {
    struct mapping *mapping;
    GArray *places;
    char names[FUNCTIONS][32], sources[FUNCTIONS][32];
    struct location lines[FUNCTIONS][HOT_LINES], calls[FUNCTIONS][CALLS_PER_FUNCTION];
};

/* The share of the nth of that many, when it has 1/n of the first's. */
static double skewed_share(int n, int count)
{
    double sum = 0;

    for (int i = 1; i <= count; i++)
        sum += 1.0 / i;
    return 1 / sum / (n + 1);
}

static struct location program_location(struct program *program, int function, int line)
{
    static uint64_t serial;

    return (struct location){ ++serial,
                              "0123456789abcdef0123456789abcdef01234567",
                              program->names[function],
                              4096 * function,
                              4096 * function + 32 * line,
                              program->sources[function],
                              100 * (function % 5) + line + 1 };
}

/* All stacks share their outer frames, and those of a phase a few more. */
static struct stack *program_stack(struct program *program, int phase, GRand *random)
{
    struct frame frames[DEPTH_MAX];
    int depth = g_rand_int_range(random, DEPTH_MIN, DEPTH_MAX + 1) - 1;

    for (int level = 0; level < depth; level++) {
        int call = level < 5   ? level
                   : level < 8 ? level * PHASES + phase
                               : g_rand_int_range(random, 0, FUNCTIONS * CALLS_PER_FUNCTION);

        frames[depth - 1 - level] =
            (struct frame){ program->mapping, 0,
                            &program->calls[FUNCTIONS - 1 - call % FUNCTIONS][call / FUNCTIONS] };
    }
    struct stack *stack = stack_new(frames, depth, true);

    stack->is_located = true;
    return stack;
}

static void program_add_places(struct program *program, int function, GRand *random)
{
    int library = function % LIBRARY_EVERY == LIBRARY_EVERY - 1 ? function / LIBRARY_EVERY : -1;
    int phases = library < 0 ? 1 : LIBRARY_PHASES;
    int lines = function < HOT_FUNCTIONS ? HOT_LINES : COLD_LINES;
    struct place place = { .state = library < 0        ? STATE_COMPUTE
                                    : library % 2 == 0 ? STATE_MPI
                                    : library % 10 > 5 ? STATE_KERNEL
                                                       : STATE_COMPUTE };

    for (int i = 0; i < phases; i++) {
        place.phase = place.state == STATE_MPI ? 2 * i + 1 : (function + i) % PHASES;
        for (int way = 0; way < WAYS; way++)
            place.callers[way] = program_stack(program, place.phase, random);
        for (int line = 0; line < lines; line++) {
            double share = skewed_share(line, lines) / phases;

            place.location = &program->lines[function][line];
            place.time_share = share * skewed_share(function, FUNCTIONS);
            place.fault_share = library < 0 || place.state == STATE_KERNEL
                                    ? 0
                                    : share * LIBRARY_EVERY / FUNCTIONS * 5 / 4;
            g_array_append_val(program->places, place);
        }
    }
}

static void program_init(struct program *program, int number, GRand *random)
{
    g_autofree char *path = g_strdup_printf("/app%d", number);

    program->mapping = mapping_new(&(struct mapping_facts){ .path = path }, 0);
    program->places = g_array_new(FALSE, FALSE, sizeof(struct place));
    for (int i = 0; i < FUNCTIONS; i++) {
        snprintf(program->names[i], sizeof program->names[i], "Solver::function_%d", i);
        snprintf(program->sources[i], sizeof program->sources[i], "src/app%d/part_%d.cc", number,
                 i / 5);
        for (int line = 0; line < HOT_LINES; line++)
            program->lines[i][line] = program_location(program, i, line);
        for (int call = 0; call < CALLS_PER_FUNCTION; call++)
            program->calls[i][call] = program_location(program, i, HOT_LINES + call);
        program_add_places(program, i, random);
    }
}
