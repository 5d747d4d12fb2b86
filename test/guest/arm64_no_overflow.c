/* Preloaded, it refuses sampled hardware events as the kernel does for a PMU without an overflow
 * interrupt. The guest's own has one. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

long syscall(long number, ...);

long syscall(long number, ...)
{
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    const struct perf_event_attr *attr;
    long rest[5];
    va_list args;

    va_start(args, number);
    attr = va_arg(args, void *);
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(args, long);
    va_end(args);
    if (number == SYS_perf_event_open && attr->type != PERF_TYPE_SOFTWARE && attr->sample_period) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return next(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
