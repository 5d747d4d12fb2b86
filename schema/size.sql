-- What keeping the tiers and the size cap needs to know. "-- = NAME" starts a statement.

-- = tiers
SELECT step_s, kept_from_s, closed_until_s FROM tier ORDER BY step_s;

-- = oldest
SELECT time_s FROM observed WHERE step_s = ?1 ORDER BY time_s LIMIT 1;

-- = file_bytes
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;

-- = used_bytes
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size;

-- = vacuum
PRAGMA incremental_vacuum;
