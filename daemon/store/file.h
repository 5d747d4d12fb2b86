/* Opens a store: checks that the file is one, and brings it to this version's format. A file that
 * is refused is never changed. */
#pragma once

#include "store/sql.h"

/* For how long a connection waits for another one's lock. */
#define STORE_PAGE_BYTES 4096
#define STORE_BUSY_TIMEOUT_MS 5000

/* The number of migrations in schema/. */
int store_format_version(void);

/* For queries. It changes no data, so a store in an older format is migrated in a copy. */
sqlite3 *store_open_to_read(const char *path, GError **error);

/* For a collector. A missing or empty file becomes a new store that only its owner can read. */
sqlite3 *store_open_to_write(const char *path, GError **error);
/* The same, but a new store gets pages of that size. */
sqlite3 *store_open_with_pages(const char *path, int page_bytes, GError **error);
