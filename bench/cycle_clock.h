// Core cycles, which time stamp counter ticks are not: those run at one rate whatever the core
// does.
#pragma once

#include <benchmark/benchmark.h>

#include <cstddef>

namespace pagecrypt_bench {

// Counts the calling thread's cycles from construction. They come from the PMU where there is one;
// otherwise they are the thread's CPU time, times a core clock that is calibrated at each reading.
class CycleClock {
  public:
    CycleClock();
    double elapsed_cycles() const;

    // "pmu"; "pmu-user" where perf_event_paranoid hides the kernel's cycles; or "calibrated".
    static const char *source();

  private:
    double start_;
};

// Times `call`, which handles `bytes` bytes (0: none) and returns 0 on success.
template <typename Call> void measure(benchmark::State &state, size_t bytes, Call call) {
    int failures = 0;
    const CycleClock clock;
    while (state.KeepRunning())
        failures |= call();
    const double cycles = clock.elapsed_cycles() / double(state.iterations());
    if (failures)
        return state.SkipWithError("a call failed while it was timed");
    state.counters["cycles_per_call"] = {cycles, benchmark::Counter::kAvgThreads};
    if (bytes) {
        state.counters["cycles_per_byte"] = {cycles / double(bytes),
                                             benchmark::Counter::kAvgThreads};
        state.SetBytesProcessed(int64_t(state.iterations() * bytes));
    }
}

} // namespace pagecrypt_bench
