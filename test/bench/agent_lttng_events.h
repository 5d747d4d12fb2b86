/* LTTng-UST's events for the begin and the end of a phase. Its macros read this file many times. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER phasor_bench

#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "agent_lttng_events.h"

#if !defined(AGENT_LTTNG_EVENTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define AGENT_LTTNG_EVENTS_H

#include <lttng/tracepoint.h>

TRACEPOINT_EVENT(phasor_bench, begin, TP_ARGS(const char *, name),
                 TP_FIELDS(ctf_string(name, name)))
TRACEPOINT_EVENT(phasor_bench, end, TP_ARGS(), TP_FIELDS())

#endif

#include <lttng/tracepoint-event.h>
