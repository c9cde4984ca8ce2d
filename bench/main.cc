#include "csv_reporter.h"
#include "cycle_clock.h"
#include "registration.h"

#include <pagecrypt.h>

#include <cstdlib>
#include <vector>

namespace pagecrypt_bench {

benchmark::internal::Benchmark *add_benchmark(const std::string &subject,
                                              const std::string &operation,
                                              const std::string &implementation, size_t bytes,
                                              Body body) {
    const std::string name =
        subject + "/" + operation + "/" + implementation + "/" + std::to_string(bytes);
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library's registry owns it
    return benchmark::RegisterBenchmark(name.c_str(), std::move(body));
}

Body skipped(const std::string &reason) {
    return [message = "skipped: " + reason](benchmark::State &state) {
        state.SkipWithError(message.c_str());
    };
}

namespace {

// Google Benchmark keeps its flags to itself. The last one given counts.
std::string flag_value(const std::vector<std::string> &arguments, const std::string &name) {
    const std::string prefix = "--benchmark_" + name + "=";
    std::string value;
    for (const std::string &argument : arguments) {
        if (argument.rfind(prefix, 0) == 0)
            value = argument.substr(prefix.size());
    }
    return value;
}

size_t run_benchmarks(const std::vector<std::string> &arguments) {
    CsvReporter display, file;
    const bool csv_file =
        flag_value(arguments, "out_format") == "csv" && !flag_value(arguments, "out").empty();
    return benchmark::RunSpecifiedBenchmarks(
        flag_value(arguments, "format") == "csv" ? &display : nullptr, csv_file ? &file : nullptr);
}

void describe_context() {
    benchmark::AddCustomContext("cycle_source", CycleClock::source());
    const uint8_t secret[64] = {1};
    pagecrypt_key *key = nullptr;
    if (pagecrypt_key_new(&key, "aes-256-xts", nullptr, secret, sizeof secret) == PAGECRYPT_OK)
        benchmark::AddCustomContext("default_implementation", pagecrypt_key_implementation(key));
    pagecrypt_key_free(key);
    for (size_t i = 0; const char *name = pagecrypt_implementation_name(i); i++) {
        const char *detail = nullptr;
        const bool usable = pagecrypt_implementation_status(name, &detail) == PAGECRYPT_OK;
        benchmark::AddCustomContext((usable ? "version_" : "skipped_") + std::string(name), detail);
    }
}

} // namespace
} // namespace pagecrypt_bench

int main(int argc, char **argv) {
    const std::vector<std::string> given(argv, argv + argc);
    // There are well over a thousand rows, so each gets less time than usual. The user's flag wins.
    std::string default_time = "--benchmark_min_time=0.03" SECONDS_SUFFIX;
    std::vector<char *> arguments(argv, argv + argc + 1);
    if (!std::getenv("BENCHMARK_MIN_TIME")) {
        arguments.insert(arguments.begin() + 1, default_time.data());
        argc++;
    }
    benchmark::Initialize(&argc, arguments.data());
    if (benchmark::ReportUnrecognizedArguments(argc, arguments.data()))
        return 2;

    pagecrypt_bench::describe_context();
    pagecrypt_bench::add_cipher_benchmarks();
    pagecrypt_bench::add_scale_benchmarks();
    const size_t matched = pagecrypt_bench::run_benchmarks(given);
    benchmark::Shutdown();
    return matched ? 0 : 2;
}
