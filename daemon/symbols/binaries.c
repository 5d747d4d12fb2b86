#include "symbols/binaries.h"

#include <string.h>

#include "model/units.h"
#include "opener/descriptor.h"
#include "symbols/kernel_cache.h"
#include "symbols/lanes.h"
#include "symbols/mapped_file.h"
#include "symbols/runtimes.h"
#include "symbols/shelf.h"
#include "symbols/sightings.h"

/* How often a perf map is looked for, while there is none. */
#define PERF_MAP_RETRY_NS (2 * NS_PER_S)

/* Each file system has a lane of loaders, since a dead one hangs its readers. Its debug information
 * has another, since the unwinder waits for what the first one loads. */
#define LANE_OF_DEBUG_INFO(device) (~(device))
#define LANE_OF_PERF_MAPS (UINT64_C(1) << 63)

struct binaries {
    struct lanes *loaders;
    struct room *room;
    struct shelf *shelf;
    struct sightings *sightings;
    GMutex lock; /* never held across a wait */
    GCond finished;
    unsigned errands;
    bool is_brief;
};

struct errand {
    /* Without an opener it only settles what others wait for. */
    void (*run)(struct binaries *binaries, struct opener *opener, struct errand *errand);
    struct mapping *mapping;
    uint32_t pid;
    uint64_t address;
    struct binary *binary; /* a reference, or NULL */
    struct elf_file *debug_file;
    struct stat status;
};

/* The binding of a mapping whose file could not be opened. */
static struct binary not_found = { .step = BINARY_COMPLETE };

static void release_binding(void *binary)
{
    if (binary != &not_found)
        binary_unref(binary);
}

static void serve(struct opener *opener, void *task, void *data)
{
    struct binaries *binaries = data;
    g_autofree struct errand *errand = task;

    errand->run(binaries, opener, errand);
    binary_unref(errand->binary);
    mapping_unref(errand->mapping);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);

    if (!--binaries->errands)
        g_cond_broadcast(&binaries->finished);
}

/* The copy takes references of its own. */
static void send_on(struct binaries *binaries, uint64_t lane, const struct errand *errand)
{
    struct errand *copy = g_new(struct errand, 1);

    *copy = *errand;
    mapping_ref(copy->mapping);
    if (copy->binary)
        binary_ref(copy->binary);
    g_mutex_lock(&binaries->lock);
    binaries->errands++;
    g_mutex_unlock(&binaries->lock);
    if (!lanes_add(binaries->loaders, lane, copy))
        serve(NULL, copy, binaries);
}

static struct binary *open_perf_map(struct binaries *binaries, struct opener *opener,
                                    const struct errand *errand)
{
    g_auto(Descriptor) fd = opener_open_perf_map(opener, errand->pid, errand->mapping->seen_ns);
    struct stat status;
    bool is_new;

    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    /* The inode cannot be used again while the binary holds it open. */
    g_autofree char *identity = g_strdup_printf("perf map %ju %ju %u", (uintmax_t)status.st_dev,
                                                (uintmax_t)status.st_ino, status.st_uid);
    struct binary *names = shelf_claim(binaries->shelf, identity, status.st_uid, &is_new);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);

    if (!names->perf_map) {
        names->perf_map = perf_map_new(&names->share);
        names->perf_map_fd = descriptor_steal(&fd);
        names->is_transient = true;
    }
    return names;
}

static void check_perf_map(struct binaries *binaries, struct opener *opener, struct errand *errand)
{
    struct binary *binary = errand->binary;
    int64_t now_ns = g_get_real_time() * NS_PER_US;
    struct binary *names = binary->names ?: opener ? open_perf_map(binaries, opener, errand) : NULL;

    if (names && opener)
        perf_map_read(names->perf_map, names->perf_map_fd);
    g_atomic_pointer_set(&binary->names, names);
    g_atomic_pointer_set(&binary->checked_ns, now_ns);
    g_atomic_int_set(&binary->is_being_checked, false);
}

static void ask_for_perf_map(struct binaries *binaries, struct mapping *mapping,
                             struct binary *binary)
{
    if (g_atomic_int_compare_and_exchange(&binary->is_being_checked, false, true))
        send_on(binaries, LANE_OF_PERF_MAPS,
                &(struct errand){ check_perf_map, mapping, binary->pid, .binary = binary });
}

static struct binary *bind_generated(struct binaries *binaries, struct mapping *mapping,
                                     uint32_t pid)
{
    struct binary *binary = binary_new(binaries->room, 0);

    binary->pid = pid;
    binary->step = BINARY_COMPLETE;
    ask_for_perf_map(binaries, mapping, binary);
    return binary;
}

static struct debug_places places_of(struct opener *opener, const struct errand *errand)
{
    return (struct debug_places){ OPENER_DEBUG_DIR, errand->mapping->path, errand->status,
                                  opener,           errand->pid,           errand->address };
}

static void load_debug_info(struct binaries *binaries, struct opener *opener, struct errand *errand)
{
    struct debug_places places = places_of(opener, errand);

    if (!opener)
        g_clear_pointer(&errand->debug_file, elf_file_close);
    binary_load_debug_info(errand->binary, errand->debug_file, &places);
}

/* Memory that has an inode holds generated code, unless a program or a library was put there. */
static bool is_generated(const struct mapping *mapping, int fd)
{
    char magic[SELFMAG];

    return mapping_is_named_memory(mapping) &&
           (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0);
}

/* Debian installs the C library's debug information along with other tools, every stack has a frame
 * in it, and reading it takes as long as ten seconds of samples. */
static bool can_wait(const struct binaries *binaries, const struct mapping *mapping)
{
    return binaries->is_brief && runtimes_file_role(mapping->path).runtime == RUNTIME_SYSTEM;
}

static struct binary *bind_file(struct binaries *binaries, struct opener *opener,
                                struct errand *errand)
{
    struct mapping *mapping = errand->mapping;
    struct binary *binary = sightings_find(binaries->sightings, mapping, false);
    struct stat *status = &errand->status;
    bool is_new;

    if (binary)
        return binary;
    g_auto(Descriptor) fd = mapped_file_open(opener, mapping, errand->pid, errand->address, status);

    if (is_generated(mapping, fd))
        return bind_generated(binaries, mapping, errand->pid);
    if (fd < 0)
        return &not_found;
    /* With the path, since whoever shares a binary's stacks is shown their mappings' paths. */
    g_autofree char *identity = g_strdup_printf(
        "%ju %ju %jd %jd.%ld %u %s", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
        (intmax_t)status->st_size, (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec,
        status->st_uid, mapping->path);
    struct debug_places places = places_of(opener, errand);
    struct errand next = *errand;

    next.run = load_debug_info;
    next.binary = binary = shelf_claim(binaries->shelf, identity, status->st_uid, &is_new);
    sightings_add(binaries->sightings, mapping, binary, status);
    next.debug_file =
        is_new ? binary_load_code(binary, fd, &places, can_wait(binaries, mapping)) : NULL;
    if (next.debug_file)
        send_on(binaries, LANE_OF_DEBUG_INFO(mapping->device), &next);
    return binary;
}

static bool is_kernel(const struct mapping *mapping)
{
    return !mapping->inode && strcmp(mapping->path, MAPPING_KERNEL) == 0;
}

static struct binary *bind_kernel_or_vdso(struct binaries *binaries, struct opener *opener,
                                          const struct mapping *mapping)
{
    bool is_new;
    struct binary *binary = shelf_claim(binaries->shelf, mapping->path, 0, &is_new);

    if (is_new && is_kernel(mapping)) {
        g_auto(Descriptor) fd = opener_open_kernel_symbols(opener);
        g_autofree char *folder = binaries->is_brief ? kernel_cache_folder() : NULL;

        binary_publish(binary, fd < 0 ? NULL : image_load_kernel(fd, folder, NULL), NULL);
    } else if (is_new) {
        binary_publish(binary, image_load_vdso(NULL), cfi_load_vdso());
    }
    return binary;
}

static void set_binding(struct mapping *mapping, struct binary *binary)
{
    g_atomic_pointer_set(&mapping->binding, binary);
    g_atomic_int_set(&mapping->is_found, binary != &not_found && !binary->pid);
}

static void bind_mapping(struct binaries *binaries, struct opener *opener, struct errand *errand)
{
    struct binary *binary = !opener ? &not_found
                            : errand->mapping->inode
                                ? bind_file(binaries, opener, errand)
                                : bind_kernel_or_vdso(binaries, opener, errand->mapping);

    set_binding(errand->mapping, binary);
}

struct binaries *binaries_new(const struct opener *opener)
{
    return binaries_new_within(opener, BINARIES_KEPT_BYTES);
}

struct binaries *binaries_new_within(const struct opener *opener, size_t kept_bytes)
{
    struct binaries *binaries = g_new0(struct binaries, 1);

    g_mutex_init(&binaries->lock);
    g_cond_init(&binaries->finished);
    binaries->sightings = sightings_new();
    binaries->loaders = lanes_new(opener, serve, binaries);
    binaries->room = room_new(kept_bytes);
    binaries->shelf = shelf_new(binaries->room);
    return binaries;
}

void binaries_set_brief(struct binaries *binaries)
{
    binaries->is_brief = true;
}

void binaries_free(struct binaries *binaries)
{
    /* An errand may send another, which closing lanes would refuse. */
    binaries_wait(binaries, INT64_MAX);
    lanes_free(binaries->loaders);
    sightings_free(binaries->sightings);
    shelf_free(binaries->shelf);
    room_unref(binaries->room);
    g_cond_clear(&binaries->finished);
    g_mutex_clear(&binaries->lock);
    g_free(binaries);
}

static struct binary *bind_at_once(struct binaries *binaries, struct mapping *mapping, uint32_t pid)
{
    if (mapping->inode)
        return sightings_find(binaries->sightings, mapping, false);
    /* A 32-bit process has another vDSO than ours. */
    if (is_kernel(mapping) || (!strcmp(mapping->path, MAPPING_VDSO) && mapping->start > UINT32_MAX))
        return shelf_claim(binaries->shelf, mapping->path, 0, NULL);
    return *mapping->path ? &not_found : bind_generated(binaries, mapping, pid);
}

void binaries_request(struct binaries *binaries, struct mapping *mapping, uint32_t pid,
                      uint64_t address)
{
    struct binary *binary = bind_at_once(binaries, mapping, pid);

    mapping->release_binding = release_binding;
    if (binary)
        set_binding(mapping, binary);
    else
        send_on(binaries, mapping->device, &(struct errand){ bind_mapping, mapping, pid, address });
}

/* Gives NULL while its code is being loaded. */
static struct binary *loaded_binary(struct binaries *binaries, struct mapping *mapping)
{
    struct binary *binary = g_atomic_pointer_get(&mapping->binding);

    if (!mapping->release_binding)
        return &not_found;
    /* In a series of short runs of one program, another may have been caught alive. */
    if (binary == &not_found && mapping->inode) {
        binary = sightings_find(binaries->sightings, mapping, true);
        if (binary &&
            !g_atomic_pointer_compare_and_exchange(&mapping->binding, (void *)&not_found, binary))
            binary_unref(binary);
        binary = g_atomic_pointer_get(&mapping->binding);
    }
    return binary && binary_has(binary, BINARY_HAS_CODE) ? binary : NULL;
}

const struct code *binaries_code(struct binaries *binaries, struct mapping *mapping)
{
    const struct binary *binary = loaded_binary(binaries, mapping);

    return binary ? &binary->code : NULL;
}

void binaries_weigh(struct binaries *binaries, const struct frame *leaf, int64_t cpu_ns)
{
    struct binary *binary = leaf->mapping ? loaded_binary(binaries, leaf->mapping) : NULL;

    if (!binary || !binary->put_off || (binary->self_ns += cpu_ns) < BINARIES_WORTH_LINES_NS)
        return;
    g_atomic_int_set(&binary->step, BINARY_HAS_CODE);
    send_on(binaries, LANE_OF_DEBUG_INFO(leaf->mapping->device),
            &(struct errand){ load_debug_info, leaf->mapping, .binary = binary,
                              .debug_file = g_steal_pointer(&binary->put_off),
                              .status = binary->status });
}

/* A name counts only if the file was read after the sample, since code is moved and replaced. */
static bool locate_generated(struct binaries *binaries, struct binary *binary, struct frame *frame,
                             struct locating how)
{
    int64_t checked_ns = (gssize)g_atomic_pointer_get(&binary->checked_ns);
    struct binary *names = g_atomic_pointer_get(&binary->names);

    if (checked_ns < how.sampled_by_ns - (names ? 0 : PERF_MAP_RETRY_NS)) {
        ask_for_perf_map(binaries, frame->mapping, binary);
        if (!how.is_final)
            return false;
    }
    frame->location = names ? perf_map_locate(names->perf_map, frame->address) : NULL;
    return true;
}

bool binaries_locate(struct binaries *binaries, struct frame *frame, struct locating how)
{
    if (!frame->mapping || frame->location)
        return true;
    struct binary *binary = loaded_binary(binaries, frame->mapping);

    if (binary && binary->pid)
        return locate_generated(binaries, binary, frame, how);
    if (!binary || !binary->image)
        return binary;
    bool is_complete = binary_has(binary, BINARY_COMPLETE);

    if (!is_complete && !how.is_final)
        return false;
    if (!binary->locator)
        binary->locator = locator_new(binary->image, &binary->share);
    frame->location =
        locator_find(binary->locator, is_complete ? binary->debug_info : NULL,
                     frame_offset_bytes(frame), how.is_caller && !is_kernel(frame->mapping));
    return true;
}

void binaries_wait(struct binaries *binaries, int64_t most_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    int64_t deadline_us = g_get_monotonic_time() + most_ns / NS_PER_US;

    while (binaries->errands &&
           g_cond_wait_until(&binaries->finished, &binaries->lock, deadline_us))
        continue;
}

void binaries_trim(struct binaries *binaries, int64_t now_ns)
{
    sightings_trim(binaries->sightings, now_ns);
    shelf_trim(binaries->shelf, now_ns);
}
