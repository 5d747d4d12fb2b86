/* Uses each of Kokkos's annotations a known number of times. */
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

int main(int argc, char **argv)
{
    Kokkos::ScopeGuard guard(argc, argv);
    Kokkos::View<long *> values("values", 100), copy("copy", 100);
    Kokkos::Profiling::ProfilingSection section("section");
    long total = 0;
    uint64_t fence;

    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 3; step++) {
        Kokkos::parallel_for("fill", 100, [=](int i) { values(i) = i; });
        Kokkos::parallel_reduce(
            "sum", 100, [=](int i, long &sum) { sum += values(i); }, total);
    }
    Kokkos::parallel_scan("scan", 100, [=](int i, long &sum, bool) { sum += values(i); });
    Kokkos::deep_copy(copy, values);
    /* Kokkos 3.4 has the callbacks for fences, and does not call them itself. */
    Kokkos::Tools::beginFence("fence", 0, &fence);
    Kokkos::Tools::endFence(fence);
    section.start();
    Kokkos::Profiling::popRegion();
    Kokkos::parallel_for("late", 1, [](int) {});
    section.stop();
    Kokkos::parallel_for("last", 1, [](int) {});
    return total != 4950;
}
