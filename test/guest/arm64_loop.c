/* Runs a known number of instructions in two phases: 400 million in `short`, 1200 in `long`.
 * They take many turns; or with an argument one each, of that percentage. */
#include <phasor.h>
#include <stdlib.h>

#define TURNS 400
#define MILLION 1000000L
/* An emulator spends its time on the branches. */
#define PADDING ".rept 98; nop; .endr;"

static inline __attribute__((always_inline)) void execute(long instructions)
{
    long rounds = instructions / 100;

#ifdef __aarch64__
    __asm__ volatile("1:" PADDING "subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1:" PADDING "dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

static __attribute__((noinline)) void run_short(long instructions)
{
    PHASOR_SCOPE("short");
    execute(instructions);
}

static __attribute__((noinline)) void run_long(long instructions)
{
    PHASOR_SCOPE("long");
    execute(instructions);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        long instructions = TURNS * MILLION / 100 * strtol(argv[1], NULL, 10);

        run_short(instructions);
        run_long(3 * instructions);
        return 0;
    }
    /* Under an exact clock, turns of one length would keep step with the sampling period. The
     * second half of them takes back what the first added. */
    for (int sign = 1; sign >= -1; sign -= 2) {
        srandom(1);
        for (int turn = 0; turn < TURNS / 2; turn++) {
            long instructions = MILLION + sign * (random() % (MILLION * 9 / 10));

            run_short(instructions);
            run_long(3 * instructions);
        }
    }
    return 0;
}
