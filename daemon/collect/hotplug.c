#include "collect/hotplug.h"

#include <errno.h>
#include <glib.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KERNEL_GROUP 1

int hotplug_listen(void)
{
    struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

int hotplug_next_cpu(int fd)
{
    static const char device[] = "line@/devices/system/cpu/cpu"; /* after "on" or "off" */
    char message[128] = "";

    while (recv(fd, message, sizeof message - 1, 0) >= 0) {
        const char *found = strstr(message, device);
        guint64 cpu;

        if (found &&
            g_ascii_string_to_unsigned(found + strlen(device), 10, 0, G_MAXINT, &cpu, NULL))
            return cpu;
    }
    return errno == ENOBUFS ? HOTPLUG_ANY_CPU : HOTPLUG_NO_CPU;
}
