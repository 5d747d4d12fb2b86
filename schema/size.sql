-- What keeping the tiers and the size cap needs to know. "-- = NAME" starts a statement.

-- = tiers
SELECT step_s, kept_from_s, closed_until_s, functions_from_s FROM tier ORDER BY step_s;

-- = oldest
SELECT time_s FROM observed WHERE step_s = ?1 ORDER BY time_s LIMIT 1;

-- = hours_before
SELECT count(DISTINCT time_s) FROM observed WHERE step_s = 3600 AND time_s < ?1;

-- = hour_end
SELECT DISTINCT time_s + 3600 FROM observed WHERE step_s = 3600 ORDER BY time_s LIMIT 1 OFFSET ?1;

-- = pieces
SELECT first_frame, packed, hour_s FROM stack_tree WHERE hour_s >= ?1 AND hour_s < ?2
ORDER BY hour_s;
-- = location_seen
INSERT OR REPLACE INTO location_seen VALUES (?, ?);

-- = file_bytes
SELECT page_count * page_size FROM pragma_page_count, pragma_page_size;

-- = used_bytes
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size;

-- = vacuum
PRAGMA incremental_vacuum;
