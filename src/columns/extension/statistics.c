/* ANALYZE keeps no sample values of an encrypted column. With them, planning one query would cross
 * once for each common value and histogram probe, often more than running it does. The planner is
 * left with the null fraction, width, number of distinct values and correlation. */
#include "postgres.h"

#include "commands/vacuum.h"
#include "fmgr.h"

static void compute_without_samples(VacAttrStats *statistics, AnalyzeAttrFetchFunc fetch,
                                    int sample_rows, double total_rows) {
    std_typanalyze(statistics);
    statistics->compute_stats(statistics, fetch, sample_rows, total_rows);
    statistics->compute_stats = compute_without_samples;
    for (int slot = 0; slot < STATISTIC_NUM_SLOTS; slot++) {
        if (statistics->numvalues[slot] > 0) {
            statistics->stakind[slot] = 0;
            statistics->staop[slot] = InvalidOid;
            statistics->numvalues[slot] = 0;
            statistics->numnumbers[slot] = 0;
        }
    }
}

PG_FUNCTION_INFO_V1(enc_analyze);
Datum enc_analyze(PG_FUNCTION_ARGS) {
    VacAttrStats *statistics = (VacAttrStats *)PG_GETARG_POINTER(0);
    const bool analyzable = std_typanalyze(statistics);
    statistics->compute_stats = compute_without_samples;
    PG_RETURN_BOOL(analyzable);
}
