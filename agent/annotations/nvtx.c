/* An NVTX injection library: ranges become phases. A domain's handle, and a registered string's,
 * is the address of its kept name. */
#include <stddef.h>
#include <string.h>

#include "names.h"
#include "ranges.h"

/* Longer than the agent keeps, so that it still tells long names apart. */
#define TEXT_BYTES 1024

/* From here to the first function is the binary interface of NVTX 2 and 3. */
enum {
    TABLE_OF_CALLBACKS = 1
};
enum {
    MODULE_CORE = 1,
    MODULE_DOMAINS = 5
};
enum {
    MESSAGE_ASCII = 1,
    MESSAGE_WIDE,
    MESSAGE_REGISTERED
};

typedef void (*callback)(void);

struct callbacks_table {
    size_t size_bytes;
    int (*get_module)(int module, callback ***places, unsigned *count);
};

struct attributes {
    uint16_t version, size_bytes;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
};

RANGES_EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));

/* To UTF-8, whatever the locale. */
static const char *narrow(const wchar_t *wide, char text[static TEXT_BYTES])
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    char *end = text;

    for (; wide && *wide && end + sizeof leads < text + TEXT_BYTES; wide++) {
        uint32_t code = (uint32_t)*wide > 0x10ffff ? 0xfffd : *wide;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *end++ = leads[more] | code >> 6 * more;
        while (more-- > 0)
            *end++ = 0x80 | (code >> 6 * more & 0x3f);
    }
    *end = '\0';
    return text;
}

static const char *message_of(const struct attributes *event, char text[static TEXT_BYTES])
{
    if (!event || event->size_bytes < sizeof *event)
        return NULL;
    if (event->message_type == MESSAGE_WIDE)
        return narrow(event->message, text);
    if (event->message_type == MESSAGE_ASCII || event->message_type == MESSAGE_REGISTERED)
        return event->message;
    return NULL;
}

/* "DOMAIN:MESSAGE", or the message alone in the default domain. */
static const char *name_of(const char *domain, const struct attributes *event,
                           char text[static 2 * TEXT_BYTES])
{
    if (!domain)
        return message_of(event, text);
    char *end = mempcpy(text, domain, strnlen(domain, TEXT_BYTES - 1));

    *end++ = ':';
    const char *message = message_of(event, end) ?: "";
    size_t size_bytes = strnlen(message, TEXT_BYTES - 1);

    memmove(end, message, size_bytes);
    end[size_bytes] = '\0';
    return text;
}

static int push(const char *domain, const char *name)
{
    ranges_push(domain, name);
    return ranges_depth(domain) - 1;
}

static int domain_push(const char *domain, const struct attributes *event)
{
    char text[2 * TEXT_BYTES];

    return push(domain, name_of(domain, event, text));
}

static int domain_pop(const char *domain)
{
    return ranges_pop(domain) ? ranges_depth(domain) : -1;
}

static int push_event(const struct attributes *event)
{
    return domain_push(NULL, event);
}

static int push_ascii(const char *name)
{
    return push(NULL, name);
}

static int push_wide(const wchar_t *name)
{
    char text[TEXT_BYTES];

    return push(NULL, narrow(name, text));
}

static int pop(void)
{
    return domain_pop(NULL);
}

static uint64_t start_ascii(const char *name)
{
    static const char never_popped;

    return ranges_start(&never_popped, name);
}

static uint64_t start_wide(const wchar_t *name)
{
    char text[TEXT_BYTES];

    return start_ascii(narrow(name, text));
}

static uint64_t domain_start(const char *domain, const struct attributes *event)
{
    char text[2 * TEXT_BYTES];

    return start_ascii(name_of(domain, event, text));
}

static uint64_t start_event(const struct attributes *event)
{
    return domain_start(NULL, event);
}

static void domain_end(const char *domain, uint64_t id)
{
    ranges_end(id);
}

static const char *keep_wide(const wchar_t *name)
{
    char text[TEXT_BYTES];

    return names_keep(narrow(name, text));
}

static const char *register_ascii(const char *domain, const char *name)
{
    return names_keep(name);
}

static const char *register_wide(const char *domain, const wchar_t *name)
{
    return keep_wide(name);
}

/* NVTX makes the calls that are left out here do nothing. */
static const struct handler {
    int module;
    unsigned index;
    callback function;
} handlers[] = {
    { MODULE_CORE, 4, (callback)start_event },
    { MODULE_CORE, 5, (callback)start_ascii },
    { MODULE_CORE, 6, (callback)start_wide },
    { MODULE_CORE, 7, (callback)ranges_end },
    { MODULE_CORE, 8, (callback)push_event },
    { MODULE_CORE, 9, (callback)push_ascii },
    { MODULE_CORE, 10, (callback)push_wide },
    { MODULE_CORE, 11, (callback)pop },
    { MODULE_DOMAINS, 2, (callback)domain_start },
    { MODULE_DOMAINS, 3, (callback)domain_end },
    { MODULE_DOMAINS, 4, (callback)domain_push },
    { MODULE_DOMAINS, 5, (callback)domain_pop },
    { MODULE_DOMAINS, 10, (callback)register_ascii },
    { MODULE_DOMAINS, 11, (callback)register_wide },
    { MODULE_DOMAINS, 12, (callback)names_keep },
    { MODULE_DOMAINS, 13, (callback)keep_wide },
};

/* Each library that holds NVTX calls this once. */
int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    const struct callbacks_table *table = get_table(TABLE_OF_CALLBACKS);

    if (!table || table->size_bytes < sizeof *table)
        return 0;
    for (size_t i = 0; i < sizeof handlers / sizeof *handlers; i++) {
        callback **places;
        unsigned count;

        if (table->get_module(handlers[i].module, &places, &count) && handlers[i].index < count &&
            places[handlers[i].index])
            *places[handlers[i].index] = handlers[i].function;
    }
    return 1;
}
