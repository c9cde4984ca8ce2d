// Google Benchmark's CSV reporter takes its columns from the first row, and aborts at a later row
// with a new counter. Skips and unit costs have none, so this one writes all rows at the end.
#pragma once

#include <benchmark/benchmark.h>

#include <vector>

namespace pagecrypt_bench {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
class CsvReporter : public benchmark::CSVReporter {
  public:
    void ReportRuns(const std::vector<Run> &runs) override {
        runs_.insert(runs_.end(), runs.begin(), runs.end());
    }
    void Finalize() override { CSVReporter::ReportRuns(runs_); }

  private:
    std::vector<Run> runs_;
};
#pragma GCC diagnostic pop

} // namespace pagecrypt_bench
