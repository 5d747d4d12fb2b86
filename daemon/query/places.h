/* Names the locations of frames, and joins them into the stacks that an answer shows. */
#pragma once

#include "query/reading.h"

/* A row of `location`. It lasts as long as the reading, and equal texts have one address. */
struct place {
    const char *name; /* its function's, or what stands in for that */
    const char *module_path, *build_id, *source_path; /* each may be NULL */
    int64_t module, offset_bytes, line;
    bool is_inlined;

    /* Its values for by=, and whether it passes the filters on frames. */
    GBytes *function_label, *location_label;
    uint32_t label_number; /* equal where both labels are */
    bool is_selected;

    const struct call *latest_call;
    json_t *json_name;
};

/* A stack, known by its innermost call. Equal ones have one address. */
struct call {
    const struct call *caller; /* NULL in a root, which is no frame */
    struct place *place;
    const void *identity; /* the place in a format that tells places apart, or else its name */
    uint32_t depth;
    bool is_complete;
    size_t names_bytes; /* of the whole stack */
};

struct places *places_new(void);
void places_free(struct places *places);

/* Never NULL. Location 0 is an address outside every known mapping. */
struct place *places_find(struct reading *reading, uint32_t location);
/* Stands for time that no sample showed. */
struct place *places_unsampled(struct reading *reading);

const struct call *call_root(bool is_complete);
/* Too many fail the reading. */
const struct call *call_extend(struct reading *reading, const struct call *caller,
                               struct place *place);

/* By their names, outermost first. */
int call_compare(const struct call *a, const struct call *b);
/* Fills an array of call->depth places, outermost first. */
void call_list_places(const struct call *call, GPtrArray *places);
json_t *call_to_json(const struct call *call);
