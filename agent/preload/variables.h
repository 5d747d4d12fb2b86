/* The names that `phasor exec` and the preloaded library agree on. */
#pragma once

/* Both are in a prefix's lib/. */
#define PRELOAD_LIBRARY "libphasor-preload.so"
#define MANIFEST_FOLDER "phasor"
#define MANIFEST_SUFFIX ".wrappers"

/* If it is set, the preloaded pthread wrappers time only the programs that it names. */
#define LOCKERS_VARIABLE "PHASOR_LOCKS_OF"
#define LOCKERS_SEPARATOR "/"

#define KOKKOS_LIBRARY "libphasor-kokkos.so"
#define KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
#define OLD_KOKKOS_VARIABLE "KOKKOS_PROFILE_LIBRARY"
