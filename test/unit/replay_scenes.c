#include "replay_scenes.h"

#include "model/units.h"

/* Two threads run idle/idle, hot/idle, hot/hot, hot/cool and cool/cool for a second each. */
static struct task hot_and_cool(struct replay *replay, int cpu, int64_t now_ns)
{
    static const int stages[][2] = { { REPLAY_IDLE, REPLAY_IDLE },
                                     { HOT, REPLAY_IDLE },
                                     { HOT, HOT },
                                     { HOT, COOL },
                                     { COOL, COOL } };

    return (struct task){ now_ns < 5 * NS_PER_S ? stages[now_ns / NS_PER_S][cpu] : REPLAY_IDLE,
                          NS_PER_S };
}

struct task side_by_side(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ cpu, NS_PER_MS };
}

struct replay_setup two_threads(void)
{
    return (struct replay_setup){ hot_and_cool, 2, 5, .idle_w = 10, .power_w = { 20, 5 } };
}

struct replay_setup four_kinds(struct task (*next_task)(struct replay *, int, int64_t), int seconds,
                               guint32 seed)
{
    return (struct replay_setup){ next_task,
                                  4,
                                  seconds,
                                  .idle_w = 10,
                                  .power_w = { 20, 14, 9, 4 },
                                  .noise = 0.03,
                                  .start_ns = NS_PER_S,
                                  .seed = seed };
}

double of_kind(const struct replay *replay, const char *column, int kind)
{
    return replay->setup.lacks_agent ? replay_ask(replay, column, "usage thread=%d", kind + 1)
                                     : replay_ask(replay, column, "usage phase=k%d", kind);
}

char *basis_of(const struct replay *replay, uint32_t uid, const char *words)
{
    json_auto_t *answer = replay_answer(replay, uid, words);

    return json_dumps(json_object_get(answer, "quality"), 0);
}

double basis_figure(const struct replay *replay, const char *name)
{
    json_auto_t *answer = replay_answer(replay, ADMINISTRATOR, "usage");

    return json_number_value(
        json_object_get(json_object_get(json_object_get(answer, "quality"), "energy"), name));
}
