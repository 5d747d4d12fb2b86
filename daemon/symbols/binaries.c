#include "symbols/binaries.h"

#include <string.h>
#include <unistd.h>

#include "model/units.h"
#include "symbols/image.h"
#include "symbols/lanes.h"
#include "symbols/mapped_file.h"

#define UNUSED_KEPT_NS (300 * NS_PER_S)
#define UNUSED_KEPT_BYTES ((size_t)32 << 20)
/* For how long what one process mapped is taken to be what a vanished one did. */
#define SIGHTING_NS (10 * NS_PER_S)
/* A file of root's that is this old is not being rebuilt. */
#define SETTLED_NS (60 * NS_PER_S)

struct binary {
    int references;
    int is_loaded;
    struct image *image; /* NULL if it could not be read or kept */
    struct code code;
    size_t size_bytes; /* when it was loaded */
    bool found_no_room;
    uint32_t owner;
    int64_t used_ns;
};

/* The binary that a device, inode and path stood for when last opened. */
struct sighting {
    uint64_t device, inode;
    char *path;
    struct binary *binary;
    int64_t time_ns, changed_ns;
};

struct binaries {
    struct lanes *loaders; /* a lane for each file system, since a dead one hangs its readers */
    size_t kept_bytes;
    GMutex lock; /* never held across a wait */
    GCond finished;
    unsigned requests;
    GHashTable *by_identity, *sightings;
};

struct request {
    struct mapping *mapping;
    uint32_t pid;
    uint64_t address;
};

/* The binding of a mapping whose file could not be opened. */
static char not_found;

static struct binary *binary_ref(struct binary *binary)
{
    g_atomic_int_inc(&binary->references);
    return binary;
}

static void binary_unref(void *data)
{
    struct binary *binary = data;

    if (!data || data == &not_found || !g_atomic_int_dec_and_test(&binary->references))
        return;
    image_free(binary->image);
    cfi_free(binary->code.cfi);
    tail_calls_free(binary->code.tail_calls);
    g_free(binary);
}

static void sighting_free(void *data)
{
    g_autofree struct sighting *sighting = data;

    binary_unref(sighting->binary);
    g_free(sighting->path);
}

static guint sighting_hash(gconstpointer key)
{
    const struct sighting *sighting = key;

    return sighting->inode * 1000003 + sighting->device;
}

static gboolean sighting_equal(gconstpointer a, gconstpointer b)
{
    const struct sighting *x = a, *y = b;

    return x->inode == y->inode && x->device == y->device && !strcmp(x->path, y->path);
}

/* Returns a reference if the file was opened since the mapping was made, and had not changed in
 * between. A little earlier will do for a settled file, or as a last resort. */
static struct binary *find_sighting(struct binaries *binaries, struct mapping *mapping,
                                    bool is_last_resort)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    const struct sighting *sighting = g_hash_table_lookup(
        binaries->sightings, &(struct sighting){ mapping->device, mapping->inode, mapping->path });

    if (!sighting || sighting->changed_ns > mapping->seen_ns)
        return NULL;
    bool is_settled =
        !sighting->binary->owner && sighting->changed_ns <= sighting->time_ns - SETTLED_NS;
    int64_t slack_ns = is_settled || is_last_resort ? SIGHTING_NS : 0;

    return sighting->time_ns < mapping->seen_ns - slack_ns ? NULL : binary_ref(sighting->binary);
}

static void add_sighting(struct binaries *binaries, const struct mapping *mapping,
                         struct binary *binary, const struct stat *status)
{
    struct sighting *sighting = g_new(struct sighting, 1);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);

    *sighting = (struct sighting){
        mapping->device,
        mapping->inode,
        g_strdup(mapping->path),
        binary_ref(binary),
        g_get_real_time() * NS_PER_US,
        status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec,
    };
    g_hash_table_add(binaries->sightings, sighting);
}

static struct binary *find_claimed(struct binaries *binaries, const char *identity)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    struct binary *binary = g_hash_table_lookup(binaries->by_identity, identity);

    return binary ? binary_ref(binary) : NULL;
}

/* Returns a reference. If *is_new, the caller must load it. */
static struct binary *claim(struct binaries *binaries, const char *identity, uint32_t owner,
                            bool *is_new)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    struct binary *binary = g_hash_table_lookup(binaries->by_identity, identity);

    *is_new = !binary;
    if (!binary) {
        binary = g_new(struct binary, 1);
        *binary = (struct binary){ .references = 1, .owner = owner };
        g_hash_table_insert(binaries->by_identity, g_strdup(identity), binary);
    }
    binary->used_ns = g_get_real_time() * NS_PER_US;
    return binary_ref(binary);
}

static bool take_room(struct binaries *binaries, struct binary *binary, size_t size_bytes)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    size_t all_bytes = size_bytes, owner_bytes = size_bytes;
    const struct binary *other;
    GHashTableIter others;

    g_hash_table_iter_init(&others, binaries->by_identity);
    while (g_hash_table_iter_next(&others, NULL, (void **)&other)) {
        all_bytes += other->size_bytes;
        owner_bytes += other->owner == binary->owner ? other->size_bytes : 0;
    }
    binary->found_no_room =
        all_bytes > binaries->kept_bytes || owner_bytes > binaries->kept_bytes / 2;
    binary->size_bytes = binary->found_no_room ? 0 : size_bytes;
    return !binary->found_no_room;
}

static void publish(struct binaries *binaries, struct binary *binary, struct image *image,
                    struct cfi *cfi)
{
    static gsize last_serial;

    if (!take_room(binaries, binary, (image ? image_size_bytes(image) : 0) + cfi_size_bytes(cfi))) {
        g_clear_pointer(&image, image_free);
        g_clear_pointer(&cfi, cfi_free);
    }
    binary->image = image;
    binary->code = (struct code){ g_atomic_pointer_add(&last_serial, 1) + 1, image, cfi,
                                  binary->code.tail_calls };
    g_atomic_int_set(&binary->is_loaded, true);
}

static struct image *load_kernel(struct opener *opener)
{
    int fd = opener_open_kernel_symbols(opener);
    struct image *image = fd < 0 ? NULL : image_load_kernel(fd, NULL);

    if (fd >= 0)
        close(fd);
    return image;
}

static struct binary *bind_file(struct binaries *binaries, struct opener *opener,
                                const struct request *request)
{
    struct binary *binary = find_sighting(binaries, request->mapping, false);
    struct stat status;
    bool is_new;
    int fd = binary ? -1
                    : mapped_file_open(opener, request->mapping, request->pid, request->address,
                                       &status);

    if (fd < 0)
        return binary;
    /* With the path, since whoever shares a binary's stacks is shown their mappings' paths. */
    g_autofree char *identity = g_strdup_printf(
        "%ju %ju %jd %jd.%ld %u %s", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
        (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
        status.st_uid, request->mapping->path);

    binary = claim(binaries, identity, status.st_uid, &is_new);
    add_sighting(binaries, request->mapping, binary, &status);
    if (is_new) {
        struct image *image = image_load_elf(fd, NULL);

        binary->code.tail_calls = tail_calls_load(fd, request->mapping->path, image);
        publish(binaries, binary, image, cfi_load(fd));
    }
    close(fd);
    return binary;
}

static bool is_kernel(const struct mapping *mapping)
{
    return !mapping->inode && strcmp(mapping->path, MAPPING_KERNEL) == 0;
}

static bool has_names(const struct mapping *mapping)
{
    /* A 32-bit process has another vDSO than ours. */
    return mapping->inode || is_kernel(mapping) ||
           (strcmp(mapping->path, MAPPING_VDSO) == 0 && mapping->start > UINT32_MAX);
}

/* Takes over the request, and the reference to the binary, which may be NULL. */
static void answer(struct binaries *binaries, struct request *request, struct binary *binary)
{
    g_atomic_pointer_set(&request->mapping->binding, binary ? (void *)binary : &not_found);
    mapping_unref(request->mapping);
    g_free(request);

    g_mutex_lock(&binaries->lock);
    if (!--binaries->requests)
        g_cond_broadcast(&binaries->finished);
    g_mutex_unlock(&binaries->lock);
}

static void serve(struct opener *opener, void *errand, void *data)
{
    struct binaries *binaries = data;
    struct request *request = errand;
    struct mapping *mapping = request->mapping;
    struct binary *binary;
    bool is_new = false;

    binary = mapping->inode ? bind_file(binaries, opener, request)
                            : claim(binaries, mapping->path, 0, &is_new);
    if (is_new && is_kernel(mapping))
        publish(binaries, binary, load_kernel(opener), NULL);
    else if (is_new)
        publish(binaries, binary, image_load_vdso(NULL), cfi_load_vdso());
    answer(binaries, request, binary);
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
    binaries->by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, binary_unref);
    binaries->sightings = g_hash_table_new_full(sighting_hash, sighting_equal, sighting_free, NULL);
    binaries->loaders = lanes_new(opener, serve, binaries);
    binaries->kept_bytes = kept_bytes;
    return binaries;
}

void binaries_free(struct binaries *binaries)
{
    lanes_free(binaries->loaders);
    g_hash_table_unref(binaries->sightings);
    g_hash_table_unref(binaries->by_identity);
    g_cond_clear(&binaries->finished);
    g_mutex_clear(&binaries->lock);
    g_free(binaries);
}

void binaries_request(struct binaries *binaries, struct mapping *mapping, uint32_t pid,
                      uint64_t address)
{
    if (!has_names(mapping))
        return;
    struct binary *known = mapping->inode ? find_sighting(binaries, mapping, false)
                                          : find_claimed(binaries, mapping->path);

    mapping->release_binding = binary_unref;
    if (known) {
        g_atomic_pointer_set(&mapping->binding, known);
        return;
    }
    struct request *request = g_new(struct request, 1);

    *request = (struct request){ mapping_ref(mapping), pid, address };
    g_mutex_lock(&binaries->lock);
    binaries->requests++;
    g_mutex_unlock(&binaries->lock);
    if (!lanes_add(binaries->loaders, mapping->device, request))
        answer(binaries, request, NULL);
}

/* Gives NULL while it is being loaded. */
static struct binary *loaded_binary(struct binaries *binaries, struct mapping *mapping)
{
    static struct binary nothing;
    struct binary *binary = g_atomic_pointer_get(&mapping->binding);

    if (!mapping->release_binding)
        return &nothing;
    /* In a series of short runs of one program, another may have been caught alive. */
    if ((void *)binary == &not_found) {
        binary = find_sighting(binaries, mapping, true);
        if (!binary)
            return &nothing;
        if (!g_atomic_pointer_compare_and_exchange(&mapping->binding, (void *)&not_found, binary))
            binary_unref(binary);
        binary = g_atomic_pointer_get(&mapping->binding);
    }
    return binary && g_atomic_int_get(&binary->is_loaded) ? binary : NULL;
}

const struct code *binaries_code(struct binaries *binaries, struct mapping *mapping)
{
    const struct binary *binary = loaded_binary(binaries, mapping);

    return binary ? &binary->code : NULL;
}

bool binaries_locate(struct binaries *binaries, struct frame *frame)
{
    if (!frame->mapping || frame->location)
        return true;
    const struct binary *binary = loaded_binary(binaries, frame->mapping);

    if (binary && binary->image)
        frame->location = image_locate(binary->image, frame_offset_bytes(frame), binary->owner);
    return binary;
}

void binaries_wait(struct binaries *binaries, int64_t most_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    int64_t deadline_us = g_get_monotonic_time() + most_ns / NS_PER_US;

    while (binaries->requests &&
           g_cond_wait_until(&binaries->finished, &binaries->lock, deadline_us))
        continue;
}

struct trimming {
    int64_t now_ns;
    size_t unused_bytes;
};

static gboolean is_old_sighting(void *key, void *sighting, void *trimming)
{
    return ((struct sighting *)sighting)->time_ns <
           ((struct trimming *)trimming)->now_ns - 2 * SIGHTING_NS;
}

static gboolean is_spare_binary(void *key, void *value, void *data)
{
    struct binary *binary = value;
    struct trimming *trimming = data;

    if (g_atomic_int_get(&binary->references) > 1) {
        binary->used_ns = trimming->now_ns;
        return false;
    }
    trimming->unused_bytes += binary->image ? image_size_bytes(binary->image) : 0;
    return binary->found_no_room || binary->used_ns < trimming->now_ns - UNUSED_KEPT_NS ||
           trimming->unused_bytes > UNUSED_KEPT_BYTES;
}

void binaries_trim(struct binaries *binaries, int64_t now_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
    struct trimming trimming = { now_ns };

    g_hash_table_foreach_remove(binaries->sightings, is_old_sighting, &trimming);
    g_hash_table_foreach_remove(binaries->by_identity, is_spare_binary, &trimming);
}
