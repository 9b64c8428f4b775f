#include "client/cli/figures.h"

#include "common/base/clock.h"
#include "common/json/text.h"

#include <math.h>

static double cpu_ms_of(struct slice step)
{
    AUTO_JSON json_t *usage = json_text_parse_member(step, "usage");
    return json_number_value(json_member(usage, "cpu_user_ms")) +
           json_number_value(json_member(usage, "cpu_system_ms"));
}

void figures_add(struct figures *figures, struct slice result)
{
    figures->cpu_ms += cpu_ms_of(result) + cpu_ms_of(json_text_member(result, "compile"));

    AUTO_JSON json_t *timing = json_text_parse_member(result, "timing");
    AUTO_JSON json_t *source = json_text_parse_member(result, "source");
    AUTO_JSON json_t *worker = json_text_parse_member(result, "worker");
    const char *finished_at = json_string_value(json_member(timing, "finished_at"));
    int64_t sent_ms = json_int64(json_member(source, "timestamp"), 0), finished_ms;
    if (json_is_string(worker) && sent_ms > 0 && finished_at && timestamp_parse(finished_at, &finished_ms))
        percentiles_add(&figures->latency, (double)(finished_ms - sent_ms));
}

void duration_append(struct buffer *text, double ms)
{
    double seconds = round(ms / 1000), minutes = round(seconds / 60);
    if (ms < 999.5)
        buffer_printf(text, "%.0f ms", ms);
    else if (seconds < 60)
        buffer_printf(text, "%.1f s", ms / 1000);
    else if (seconds < 3600)
        buffer_printf(text, "%.0f min %02.0f s", floor(seconds / 60), fmod(seconds, 60));
    else
        buffer_printf(text, "%.0f h %02.0f min", floor(minutes / 60), fmod(minutes, 60));
}

void figures_describe(const struct figures *figures, struct buffer *text)
{
    static const struct {
        const char *name;
        double share;
    } marks[] = {{"latency p50", 0.5}, {", p90", 0.9}, {", p99", 0.99}, {", max", 1}};
    if (figures->latency.count == 0)
        return;
    for (size_t i = 0; i < LENGTH_OF(marks); i++) {
        buffer_printf(text, "%s ", marks[i].name);
        duration_append(text, percentiles_at(&figures->latency, marks[i].share));
    }
    buffer_append_text(text, "; CPU ");
    duration_append(text, figures->cpu_ms);
}
