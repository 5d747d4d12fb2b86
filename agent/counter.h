/* Whether phases can be timed with the cycle counter. `phasor doctor` asks too. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)

/* The kernel drops the counter from this list when it finds it unstable. Virtual machines often
 * list it without preferring it. */
static inline bool agent_counter_is_trusted(void)
{
    char list[256] = " ";
    int fd = open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                  O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    bool listed = read(fd, list + 1, sizeof list - 2) > 0 && strstr(list, " tsc ");
    close(fd);
    return listed;
}

#else

/* The architecture requires one steady counter for all CPUs. */
static inline bool agent_counter_is_trusted(void)
{
    return true;
}

#endif
