/* Hears from the kernel of CPUs that go offline or come back. It detaches a CPU's events when it
 * goes, and does not restore them. */
#pragma once

#define HOTPLUG_ANY_CPU (-1)
#define HOTPLUG_NO_CPU (-2)

/* Returns a socket, or -1. */
int hotplug_listen(void);

/* The next CPU that has changed, or HOTPLUG_ANY_CPU if messages were lost. It never waits. */
int hotplug_next_cpu(int fd);
