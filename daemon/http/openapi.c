#include "http/openapi.h"

#include "http/routes.h"
#include "query/request.h"

static const char *const json_types[] = {
    [TYPE_TEXT] = "string",        [TYPE_INTEGER] = "integer", [TYPE_BOOLEAN] = "boolean",
    [TYPE_REAL] = "number",        [TYPE_TIME_NS] = "string",  [TYPE_ENERGY_UJ] = "number",
    [TYPE_DURATION_NS] = "number", [TYPE_STACK] = "array",
};

static void add_property(json_t *properties, const struct column *column)
{
    json_t *schema = json_pack("{s:s, s:b, s:s}", "type", json_types[column->type], "nullable",
                               true, "description", column->summary);

    if (column->type == TYPE_TIME_NS)
        json_object_set_new(schema, "format", json_string("date-time"));
    if (column->type == TYPE_STACK)
        json_object_set_new(schema, "items", json_pack("{s:s}", "type", "string"));
    json_object_set_new(properties, column->name, schema);
}

static json_t *array_of(json_t *items)
{
    return json_pack("{s:s, s:o}", "type", "array", "items", items);
}

static json_t *of_type(const char *type)
{
    return json_pack("{s:s}", "type", type);
}

static json_t *object_with(json_t *properties)
{
    return json_pack("{s:s, s:o}", "type", "object", "properties", properties);
}

static void add_parameter(json_t *parameters, const char *name, const char *summary, json_t *schema)
{
    json_array_append_new(parameters, json_pack("{s:s, s:s, s:s, s:o}", "name", name, "in", "query",
                                                "description", summary, "schema", schema));
}

static json_t *json_content(json_t *schema)
{
    return json_pack("{s:{s:o}}", formats[FORMAT_JSON].media_type, "schema", schema);
}

static void add_path(json_t *paths, const char *name, const char *summary, json_t *parameters,
                     json_t *content)
{
    g_autofree char *path = g_strconcat(API_PREFIX, name, NULL);
    json_t *refusal = json_content(object_with(json_pack("{s:o}", "error", of_type("string"))));
    json_t *responses =
        json_pack("{s:{s:s, s:o}, s:{s:s, s:o}}", "200", "description", summary, "content", content,
                  "default", "description", "An error, with its cause", "content", refusal);

    json_object_set_new(paths, path,
                        json_pack("{s:{s:s, s:s, s:o, s:o}}", routes_is_post(path) ? "post" : "get",
                                  "operationId", name, "summary", summary, "parameters", parameters,
                                  "responses", responses));
}

static void add_view(json_t *paths, const struct view *view)
{
    json_t *parameters = json_array(), *row = json_object(), *content;

    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        const struct column *column = &dimensions[id].column;

        if (view->groups & DIMENSION_BIT(id))
            add_property(row, column);
        if (view->filters & DIMENSION_BIT(id))
            add_parameter(parameters, column->name, column->summary,
                          array_of(of_type(json_types[column->type])));
    }
    for (size_t i = 0; i < view->measure_count; i++)
        add_property(row, &view->measures[i]);
    for (const struct parameter *parameter = request_parameters; parameter->name; parameter++) {
        if (parameter_fits(parameter, view))
            add_parameter(parameters, parameter->name, parameter->summary, of_type("string"));
    }
    content = json_content(
        object_with(json_pack("{s:o, s:o, s:o}", "columns", array_of(of_type("string")), "rows",
                              array_of(object_with(row)), "quality", of_type("object"))));
    for (size_t i = 0; i < FORMATS; i++) {
        if (i != FORMAT_JSON && view_has_format(view, &formats[i]))
            json_object_set_new(content, formats[i].media_type,
                                json_pack("{s:o}", "schema", of_type("string")));
    }
    add_path(paths, view->name, view->summary, parameters, content);
}

json_t *openapi_describe(void)
{
    json_t *paths = json_object();

    for (const struct view *const *view = views; *view; view++)
        add_view(paths, *view);
    for (const struct route *route = routes; route->name; route++) {
        json_t *parameters = json_array();

        for (const struct route_parameter *taken = route->parameters; taken->name; taken++)
            add_parameter(parameters, taken->name, taken->summary, of_type("string"));
        add_path(paths, route->name, route->summary, parameters, json_content(of_type("object")));
    }
    return json_pack("{s:s, s:{s:s, s:s}, s:o, s:{s:{s:{s:s, s:s}}}, s:[{s:[]}]}", "openapi",
                     "3.0.3", "info", "title", "phasor", "version", PHASOR_VERSION, "paths", paths,
                     "components", "securitySchemes", "token", "type", "http", "scheme", "bearer",
                     "security", "token");
}
