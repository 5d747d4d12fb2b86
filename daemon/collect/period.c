#include "collect/period.h"

#include <glib.h>

#include "model/units.h"

#define MOST_EVENTS (UINT64_C(1) << 36)

uint64_t period_prime(uint64_t events)
{
    for (;; events++) {
        uint64_t divisor = 2;

        while (divisor * divisor <= events && events % divisor)
            divisor++;
        if (divisor * divisor > events)
            return events;
    }
}

uint64_t period_decide(struct period *period, uint64_t now_ns)
{
    double elapsed_s = (double)(now_ns - period->since_ns) / NS_PER_S;
    double spent = period->samples / (period->budget_hz * MAX(elapsed_s, 1));

    if (spent < 2 && elapsed_s < 1)
        return period->events;
    if (spent >= 2)
        period->events = period_prime(MIN(period->events * 4, MOST_EVENTS));
    else if (spent > 1)
        period->events = period_prime(MIN(period->events * 2, MOST_EVENTS));
    else if (spent < 0.25 && period->events > period->least_events)
        period->events = MAX(period_prime(period->events / 2), period->least_events);
    period->since_ns = now_ns;
    period->samples = 0;
    return period->events;
}
