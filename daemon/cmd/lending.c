#include "cmd/lending.h"

#include <unistd.h>

#include "cmd/client.h"
#include "collect/clocks.h"
#include "endpoints.h"
#include "model/each.h"

/* Times travel as ages, since a container can have a monotonic clock of its own. */
#define TOTAL_FORMAT "{s:s, s:b, s:I, s:I, s:I, s:I}"

json_t *lending_describe(void *meters)
{
    g_autoptr(GArray) totals = meters_totals(meters);
    json_t *rows = json_array();
    uint64_t now_ns = clock_raw_ns();

    EACH (struct meter_total, total, totals)
        json_array_append_new(rows,
                              json_pack(TOTAL_FORMAT, "domain", total->domain, "counting",
                                        total->is_counting, "series", (json_int_t)total->series,
                                        "energy_uj", (json_int_t)total->energy_uj, "resolution_uj",
                                        (json_int_t)total->resolution_uj, "age_ns",
                                        (json_int_t)(now_ns - total->end_ns)));
    return json_pack("{s:o}", "rows", rows);
}

void lending_borrow(GArray *totals)
{
    g_autofree char *path = g_build_filename(endpoints_run_dir(), API_SOCKET_NAME, NULL);
    json_auto_t *answer =
        access(path, F_OK) ? NULL : client_get(NULL, "readings", (const char *[]){ NULL }, NULL);
    uint64_t now_ns = clock_raw_ns();
    size_t index;
    json_t *row;

    json_array_foreach(json_object_get(answer, "rows"), index, row)
    {
        json_int_t series, energy_uj, resolution_uj, age_ns;
        const char *domain;
        int is_counting;

        if (json_unpack(row, TOTAL_FORMAT, "domain", &domain, "counting", &is_counting, "series",
                        &series, "energy_uj", &energy_uj, "resolution_uj", &resolution_uj, "age_ns",
                        &age_ns) == 0)
            g_array_append_val(totals,
                               ((struct meter_total){ g_intern_string(domain), is_counting, series,
                                                      now_ns - age_ns, energy_uj, resolution_uj }));
    }
}
