/* A query's parameters, checked against its view. */
#pragma once

#include "model/error.h"
#include "query/format.h"
#include "query/views.h"

#define REQUEST_MAX_PARAMETERS 200
#define REQUEST_MAX_PARAMETER_BYTES 8192
#define REQUEST_MAX_ROWS 50000
#define TIME_NOT_GIVEN (-1)

struct request {
    const struct view *view;
    enum dimension_id by[DIMENSIONS];
    size_t by_count;
    GPtrArray *filters[DIMENSIONS]; /* the values as text, or NULL */
    int64_t from_s, to_s;           /* or TIME_NOT_GIVEN */
    int64_t step_s;                 /* or 0 */
    char **sort;                    /* checked later, since the columns depend on the data */
    uint64_t limit, offset;
    const struct format *format; /* or NULL */
};

/* A parameter that is not a filter. */
struct parameter {
    const char *name, *summary;
    bool needs_groups; /* only views that take by= have it */
    bool (*parse)(struct request *request, const char *value, int64_t now_ns, GError **error);
};

/* Ends with a row that has no name. */
extern const struct parameter request_parameters[];

static inline bool parameter_fits(const struct parameter *parameter, const struct view *view)
{
    return view->groups || !parameter->needs_groups;
}

static inline bool view_has_format(const struct view *view, const struct format *format)
{
    return view == &view_stacks || !format->write_profile;
}

static inline bool request_is_for_profile(const struct request *request)
{
    return request->format && request->format->write_profile;
}

const struct view *request_find_view(const char *name, GError **error);

/* Takes a NULL-terminated list of NAME=VALUE. */
struct request *request_parse(const struct view *view, const char *const *parameters,
                              int64_t now_ns, GError **error);
void request_free(struct request *request);

typedef struct request Request;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Request, request_free)

bool request_groups_by(const struct request *request, enum dimension_id id);
/* Whether by= or a filter names it. */
bool request_uses(const struct request *request, enum dimension_id id);
/* The DIMENSION_BITs of by=, and of the filters. */
uint64_t request_by_set(const struct request *request);
uint64_t request_filter_set(const struct request *request);
/* Whether a row stands for something that is anywhere on a stack, and so has inclusive time. */
bool request_is_inclusive(const struct request *request);
/* True where there is no such filter. */
bool request_allows(const struct request *request, enum dimension_id id, const char *value);
