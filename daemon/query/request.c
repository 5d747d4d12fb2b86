#include "query/request.h"

#include <string.h>

#include "model/units.h"
#include "query/times.h"

#define LIMIT_NOT_GIVEN UINT64_MAX

/* Gives DIMENSIONS if the set has none of this name. */
static enum dimension_id find_dimension(uint64_t set, const char *name)
{
    enum dimension_id id = 0;

    while (id < DIMENSIONS &&
           !(set & DIMENSION_BIT(id) && strcmp(dimensions[id].column.name, name) == 0))
        id++;
    return id;
}

static GPtrArray *dimension_names(uint64_t set)
{
    GPtrArray *names = g_ptr_array_new();

    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if (set & DIMENSION_BIT(id))
            g_ptr_array_add(names, (char *)dimensions[id].column.name);
    }
    return names;
}

/* Frees the choices. */
static bool refuse_unknown(GError **error, const char *what, const char *name, GPtrArray *choices)
{
    g_ptr_array_add(choices, NULL);
    error_set_unknown(error, what, name, (const char *const *)choices->pdata);
    g_ptr_array_unref(choices);
    return false;
}

/* A name that is right elsewhere is no slip of the hand. Frees the choices. */
static bool refuse_for_view(GError **error, const struct view *view, const char *what,
                            const char *name, GPtrArray *choices)
{
    bool is_known = find_dimension(UINT64_MAX, name) != DIMENSIONS;

    for (const struct parameter *parameter = request_parameters; parameter->name; parameter++)
        is_known |= strcmp(parameter->name, name) == 0;
    if (!is_known)
        return refuse_unknown(error, what, name, choices);
    g_ptr_array_add(choices, NULL);
    g_autofree char *list = g_strjoinv(", ", (char **)choices->pdata);

    g_ptr_array_unref(choices);
    if (view->groups & DIMENSION_BIT(DIMENSION_STATE) &&
        g_str_equal(name, dimensions[DIMENSION_SITE].column.name))
        return error_set(error, ERROR_INVALID,
                         "samples have no site: `phases by=phase,site` has the exact time of each, "
                         "and `stacks phase=NAME by=line` the sampled time of a phase's callers");
    return error_set(error, ERROR_INVALID, "unknown %s “%s” for %s, which has %s", what, name,
                     view->name, list);
}

const struct view *request_find_view(const char *name, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const struct view *const *view = views; *view; view++) {
        if (strcmp((*view)->name, name) == 0)
            return *view;
        g_ptr_array_add(names, (char *)(*view)->name);
    }
    refuse_unknown(error, "view", name, g_steal_pointer(&names));
    return NULL;
}

static void group_by(struct request *request, enum dimension_id id)
{
    if (request->view->groups & DIMENSION_BIT(id) && !request_groups_by(request, id))
        request->by[request->by_count++] = id;
}

static bool parse_by(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    g_auto(GStrv) names = g_strsplit(value, ",", -1);

    request->by_count = 0;
    for (char **name = names; *name; name++) {
        enum dimension_id id = find_dimension(request->view->groups, *name);

        if (id == DIMENSIONS)
            return refuse_for_view(error, request->view, "dimension", *name,
                                   dimension_names(request->view->groups));
        group_by(request, id);
    }
    return true;
}

static bool parse_from(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    int64_t time_ns = 0;

    if (!times_parse(value, now_ns, &time_ns, error))
        return false;
    request->from_s = time_ns / NS_PER_S;
    return true;
}

static bool parse_to(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    int64_t time_ns = 0;

    if (!times_parse(value, now_ns, &time_ns, error))
        return false;
    request->to_s = round_up(time_ns, NS_PER_S) / NS_PER_S;
    return true;
}

static bool parse_step(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    int64_t step_ns = 0;

    if (!times_parse_duration(value, &step_ns, error))
        return false;
    if (!step_ns || step_ns % NS_PER_S)
        return error_set(error, ERROR_INVALID, "“%s” is not a whole number of seconds above 0",
                         value);
    request->step_s = step_ns / NS_PER_S;
    return true;
}

static bool parse_sort(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    g_strfreev(request->sort);
    request->sort = g_strsplit(value, ",", -1);
    return true;
}

static bool parse_count(const char *value, uint64_t most, uint64_t *count, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(value, 10, 0, most, &number, NULL))
        return error_set(error, ERROR_INVALID,
                         "“%s” is not a whole number from 0 to %" G_GUINT64_FORMAT, value, most);
    *count = number;
    return true;
}

static bool parse_limit(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    return parse_count(value, REQUEST_MAX_ROWS, &request->limit, error);
}

static bool parse_offset(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    return parse_count(value, G_MAXINT32, &request->offset, error);
}

static bool parse_format(struct request *request, const char *value, int64_t now_ns, GError **error)
{
    request->format = format_find(value, error);
    if (request->format && !view_has_format(request->view, request->format))
        return error_set(error, ERROR_INVALID, "only the view stacks can be written as %s", value);
    return request->format != NULL;
}

const struct parameter request_parameters[] = {
    { "by", "dimensions to group by, separated by commas; empty for one total", true, parse_by },
    { "step", "the length of each row with by=time, such as 10s, 5m or 1h", true, parse_step },
    { "from", "the range's start: RFC 3339, Unix seconds, or relative as -15m", false, parse_from },
    { "to", "the range's end, which it does not include", false, parse_to },
    { "sort", "columns to sort by, separated by commas; -x is descending", false, parse_sort },
    { "limit", "the most rows to give; at most " G_STRINGIFY(REQUEST_MAX_ROWS), false,
      parse_limit },
    { "offset", "rows to skip", false, parse_offset },
    { "format", "json, csv or table; for stacks also pprof or folded", false, parse_format },
    { 0 },
};

static bool check_choice(const struct dimension *dimension, const char *value, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);

    for (size_t i = 0; i < dimension->choice_count; i++) {
        if (strcmp(dimension->choices[i], value) == 0)
            return true;
        g_string_append_printf(list, "%s%s", i ? ", " : "", dimension->choices[i]);
    }
    return error_set(error, ERROR_INVALID, "“%s” is not one of %s", value, list->str);
}

/* The least size of the class that has this one. */
static char *round_size(const char *value)
{
    int64_t size_bytes = g_ascii_strtoll(value, NULL, 10);

    if (size_bytes > 0)
        size_bytes = INT64_C(1) << (g_bit_storage(size_bytes) - 1);
    return g_strdup_printf("%" G_GINT64_FORMAT, size_bytes);
}

static bool add_filter(struct request *request, enum dimension_id id, const char *value,
                       GError **error)
{
    if (!*value)
        return error_set(error, ERROR_INVALID, "the value is empty");
    if (dimensions[id].column.type == TYPE_INTEGER &&
        !g_ascii_string_to_signed(value, 10, G_MININT64, G_MAXINT64, NULL, NULL))
        return error_set(error, ERROR_INVALID, "“%s” is not a whole number", value);
    if (dimensions[id].choices && !check_choice(&dimensions[id], value, error))
        return false;
    if (!request->filters[id])
        request->filters[id] = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(request->filters[id],
                    id == DIMENSION_SIZE ? round_size(value) : g_strdup(value));
    return true;
}

static const struct parameter *find_parameter(const struct view *view, const char *name,
                                              GError **error)
{
    g_autoptr(GPtrArray) names = dimension_names(view->filters);

    for (const struct parameter *parameter = request_parameters; parameter->name; parameter++) {
        if (!parameter_fits(parameter, view))
            continue;
        if (strcmp(parameter->name, name) == 0)
            return parameter;
        g_ptr_array_add(names, (char *)parameter->name);
    }
    refuse_for_view(error, view, "parameter", name, g_steal_pointer(&names));
    return NULL;
}

/* `given` has a bit for each of request_parameters that came before. */
static bool parse_one(struct request *request, const char *text, int64_t now_ns, unsigned *given,
                      GError **error)
{
    const char *equals = strchrnul(text, '=');
    g_autofree char *name = g_strndup(text, equals - text);
    enum dimension_id filter = find_dimension(request->view->filters, name);
    const struct parameter *parameter = NULL;

    if (filter == DIMENSIONS) {
        parameter = find_parameter(request->view, name, error);
        if (!parameter)
            return false;
        if (*given & 1U << (parameter - request_parameters))
            return error_set(error, ERROR_INVALID, "%s= is given twice", name);
        *given |= 1U << (parameter - request_parameters);
    }
    if (!*equals)
        return error_set(error, ERROR_INVALID, "%s needs a value, as in %s=VALUE", name, name);
    if (strlen(text) > REQUEST_MAX_PARAMETER_BYTES)
        error_set(error, ERROR_INVALID, "longer than %d bytes", REQUEST_MAX_PARAMETER_BYTES);
    else if (!g_utf8_validate(text, -1, NULL))
        error_set(error, ERROR_INVALID, "the value is not UTF-8");
    else if (parameter ? parameter->parse(request, equals + 1, now_ns, error)
                       : add_filter(request, filter, equals + 1, error))
        return true;
    g_prefix_error(error, "%s: ", name);
    return false;
}

static void add_implied_dimensions(struct request *request)
{
    const uint64_t instead_of_stack = DIMENSIONS_OF_FRAMES | DIMENSION_BIT(DIMENSION_COMPLETE);

    if (request_groups_by(request, DIMENSION_PHASE) || request_groups_by(request, DIMENSION_PATH))
        group_by(request, DIMENSION_INFERRED);
    if (request_groups_by(request, DIMENSION_SIZE))
        group_by(request, DIMENSION_SIZE_MAX);
    if (request_is_for_profile(request) ||
        (request->by_count && !(request_by_set(request) & instead_of_stack)))
        group_by(request, DIMENSION_STACK);
    if (request_groups_by(request, DIMENSION_STACK))
        group_by(request, DIMENSION_COMPLETE);
}

static bool parse_all(struct request *request, const char *const *parameters, int64_t now_ns,
                      GError **error)
{
    unsigned given = 0;

    if (g_strv_length((char **)parameters) > REQUEST_MAX_PARAMETERS)
        return error_set(error, ERROR_INVALID, "more than %d parameters", REQUEST_MAX_PARAMETERS);
    if (!parse_by(request, request->view->default_by, now_ns, error))
        return false;
    for (; *parameters; parameters++) {
        if (!parse_one(request, *parameters, now_ns, &given, error))
            return false;
    }
    add_implied_dimensions(request);
    /* A profile is of no use in pages. */
    if (request->limit == LIMIT_NOT_GIVEN)
        request->limit = request_is_for_profile(request) ? G_MAXINT32 : REQUEST_MAX_ROWS;
    for (char **key = request->sort; *key; key++) {
        enum dimension_id id = find_dimension(request->view->groups, *key + (**key == '-'));

        if (id != DIMENSIONS && !request_groups_by(request, id))
            return error_set(error, ERROR_INVALID, "sort=%s needs %s in by=", *key,
                             dimensions[id].column.name);
    }
    if (request->step_s && !request_groups_by(request, DIMENSION_TIME))
        return error_set(error, ERROR_INVALID, "step= needs time in by=");
    if (request->to_s != TIME_NOT_GIVEN && request->from_s > request->to_s)
        return error_set(error, ERROR_INVALID, "from= is later than to=");
    return true;
}

struct request *request_parse(const struct view *view, const char *const *parameters,
                              int64_t now_ns, GError **error)
{
    g_autoptr(Request) request = g_new0(struct request, 1);

    request->view = view;
    request->from_s = request->to_s = TIME_NOT_GIVEN;
    request->limit = LIMIT_NOT_GIVEN;
    request->sort = g_new0(char *, 1);
    return parse_all(request, parameters, now_ns, error) ? g_steal_pointer(&request) : NULL;
}

void request_free(struct request *request)
{
    for (enum dimension_id id = 0; id < DIMENSIONS; id++)
        g_clear_pointer(&request->filters[id], g_ptr_array_unref);
    g_strfreev(request->sort);
    g_free(request);
}

uint64_t request_by_set(const struct request *request)
{
    uint64_t set = 0;

    for (size_t i = 0; i < request->by_count; i++)
        set |= DIMENSION_BIT(request->by[i]);
    return set;
}

uint64_t request_filter_set(const struct request *request)
{
    uint64_t set = 0;

    for (enum dimension_id id = 0; id < DIMENSIONS; id++)
        set |= request->filters[id] ? DIMENSION_BIT(id) : 0;
    return set;
}

bool request_is_inclusive(const struct request *request)
{
    return request->view == &view_stacks && request_by_set(request) & DIMENSIONS_OF_FRAMES &&
           !request_groups_by(request, DIMENSION_STACK);
}

bool request_groups_by(const struct request *request, enum dimension_id id)
{
    return request_by_set(request) & DIMENSION_BIT(id);
}

bool request_uses(const struct request *request, enum dimension_id id)
{
    return request->filters[id] || request_groups_by(request, id);
}

bool request_allows(const struct request *request, enum dimension_id id, const char *value)
{
    return !request->filters[id] || (value && g_ptr_array_find_with_equal_func(
                                                  request->filters[id], value, g_str_equal, NULL));
}
