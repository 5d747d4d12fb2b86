/* The table of the sources of energy readings. */
#include "collect/gpus.h"
#include "collect/meter_source.h"

extern const struct meter_source power_pmu_source, powercap_source, hwmon_source, cray_source;

const struct meter_source *const meter_sources[] = {
    &power_pmu_source, &powercap_source, &nvml_source, &hwmon_source, &cray_source, NULL,
};
