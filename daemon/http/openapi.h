/* Describes the API in OpenAPI 3.0, from the tables of views and routes. */
#pragma once

#include <jansson.h>

json_t *openapi_describe(void);
