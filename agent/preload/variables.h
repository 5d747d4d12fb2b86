/* The names that `phasor exec` and the preloaded library agree on. */
#pragma once

/* Both are in a prefix's lib/. */
#define PRELOAD_LIBRARY "libphasor-preload.so"
#define MANIFEST_FOLDER "phasor"
#define MANIFEST_SUFFIX ".wrappers"

#define KOKKOS_LIBRARY "libphasor-kokkos.so"
#define KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
#define OLD_KOKKOS_VARIABLE "KOKKOS_PROFILE_LIBRARY"
