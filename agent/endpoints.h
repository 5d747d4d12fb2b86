/* Where agents and clients find a collector. */
#pragma once

#include <stdlib.h>

#define AGENT_SOCKET_NAME "agent.sock"
#define API_SOCKET_NAME "api.sock"

/* `phasor run` sets this to the name of its socket in the abstract namespace. An agent reports to
 * it, if it belongs to the agent's user or to root, and to the daemon as well. */
#define AGENT_RUN_SOCKET_VARIABLE "PHASOR_RUN_SOCKET"

/* The agents' sockets are SOCK_SEQPACKET. An agent connects, sends one byte with its memory's
 * descriptor, and closes. The memory is a memfd of this name, by which /proc/PID/maps shows it too.
 */
#define AGENT_MEMORY_NAME "phasor-agent"

static inline const char *endpoints_run_dir(void)
{
    const char *dir = secure_getenv("PHASOR_RUN_DIR");

    return dir && *dir ? dir : "/run/phasor";
}
