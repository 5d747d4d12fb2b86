/* Where the commands that read get an answer from: a file or a daemon. */
#pragma once

#include "query/request.h"

struct source {
    char *db, *url; /* each may be NULL */
};

/* Two rows of an array of GOptionEntry. */
/* clang-format off */
#define SOURCE_OPTIONS(source) \
    { "db", 0, 0, G_OPTION_ARG_FILENAME, &(source).db, "Read this file", "FILE" }, \
    { "url", 0, 0, G_OPTION_ARG_FILENAME, &(source).url, \
      "Ask this daemon, with PHASOR_TOKEN; default PHASOR_URL, then this node's", "URL" }
/* clang-format on */

void source_clear(struct source *source);

typedef struct source Source;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, source_clear)

/* Parses a NULL-terminated list of NAME=VALUE, whose format= gives way to format_name if that is
 * not NULL. */
struct request *source_parse(const struct view *view, char *const *parameters,
                             const char *format_name, GError **error);

/* Answers the request that was parsed from these parameters, in its format or else as a table.
 * Writes it to the file, or for NULL and "-" to standard output. */
bool source_answer(const struct source *source, const struct request *request,
                   char *const *parameters, const char *path, GError **error);
