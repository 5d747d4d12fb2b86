/* Finds the file behind each sampled mapping, and loads its names once for all who map it. */
#pragma once

#include "model/units.h"
#include "model/window.h"
#include "opener/opener.h"
#include "symbols/cfi.h"
#include "symbols/image.h"
#include "symbols/tail_calls.h"

struct binaries;

/* The names that are kept at one time. The files of one owner get half of it. */
#define BINARIES_KEPT_BYTES ((size_t)1 << 30)

struct binaries *binaries_new(const struct opener *opener);
struct binaries *binaries_new_within(const struct opener *opener, size_t kept_bytes);
/* For a collector that lasts only as long as one command, and so must start cheaply: the kernel's
 * functions are cached in a file, and a system library gets lines only once it has used this much
 * CPU time. Call it before the first request. */
#define BINARIES_WORTH_LINES_NS (NS_PER_S / 2)
void binaries_set_brief(struct binaries *binaries);
/* Waits for the files that are being loaded. Mappings may outlive it. */
void binaries_free(struct binaries *binaries);

/* What the collector's thread may use of a loaded file. It lasts as long as the mapping. */
struct code {
    uint64_t serial;           /* never reused; 0 if the file was not found */
    const struct image *image; /* or NULL */
    struct cfi *cfi;           /* or NULL */
    struct tail_calls *tail_calls;
};

/* Starts on a mapping of that process, which has the address in it. It never waits. */
void binaries_request(struct binaries *binaries, struct mapping *mapping, uint32_t pid,
                      uint64_t address);

/* For a mapping that has been requested. NULL while its file is still being loaded. */
const struct code *binaries_code(struct binaries *binaries, struct mapping *mapping);

/* Tells of CPU time that was spent in a frame, before it is located and on the same thread. */
void binaries_weigh(struct binaries *binaries, const struct frame *leaf, int64_t cpu_ns);

struct locating {
    bool is_caller;        /* and not the sampled frame */
    bool is_final;         /* what is at hand must do */
    int64_t sampled_by_ns; /* since the Unix epoch */
};

/* Fills in the frame's location, as far as it is known. Returns false while that needs a file that
 * is still being read. One thread at a time may call it. */
bool binaries_locate(struct binaries *binaries, struct frame *frame, struct locating how);

/* Returns when no request is left, or after that long. */
void binaries_wait(struct binaries *binaries, int64_t most_ns);

/* Drops the names that no mapping has needed for a while. */
void binaries_trim(struct binaries *binaries, int64_t now_ns);
