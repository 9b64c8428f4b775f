#include "client/cli/batch/progress.h"

#include "client/cli/request/outcome.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    BAR_CELLS = 12,
    REDRAW_MS = 100,
    DEFAULT_COLUMNS = 80,
};

#define CLEAR_TO_END_OF_LINE "\033[K"

static double cpu_ms_of(struct slice step)
{
    AUTO_JSON json_t *usage = json_text_parse_member(step, "usage");
    return json_number_at(usage, "cpu_user_ms") + json_number_at(usage, "cpu_system_ms");
}

static void add_usage(struct batch_progress *progress, struct slice result)
{
    progress->cpu_ms += cpu_ms_of(result) + cpu_ms_of(json_text_member(result, "compile"));

    AUTO_JSON json_t *timing = json_text_parse_member(result, "timing");
    AUTO_JSON json_t *source = json_text_parse_member(result, "source");
    AUTO_JSON json_t *worker = json_text_parse_member(result, "worker");
    const char *finished_at = json_member_string(timing, "finished_at");
    int64_t sent_ms = json_int64(json_member(source, "timestamp"), 0), finished_ms;
    if (json_is_string(worker) && sent_ms > 0 && finished_at && timestamp_parse(finished_at, &finished_ms))
        percentiles_add(progress->latency, (double)(finished_ms - sent_ms));
}

/* Appends a form such as "12 ms", "1.5 s", "3 min 20 s" or "2 h 05 min". */
static void duration_append(struct buffer *text, double ms)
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

static void print_usage(const struct batch_progress *progress)
{
    static const struct {
        const char *name;
        double share;
    } marks[] = {{"latency p50", 0.5}, {", p90", 0.9}, {", p99", 0.99}, {", max", 1}};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < LENGTH_OF(marks); i++) {
        buffer_printf(&text, "%s ", marks[i].name);
        duration_append(&text, percentiles_at(progress->latency, marks[i].share));
    }
    buffer_append_text(&text, "; CPU ");
    duration_append(&text, progress->cpu_ms);
    say("%s", buffer_slice(&text).data);
}

void progress_init(struct batch_progress *progress, bool wants_bar, bool wants_summary)
{
    *progress = (struct batch_progress){
        .by_status = alloc_checked(json_pack("{si}", "ok", 0)), /* "ok" is always listed first */
        .started_ms = clock_monotonic_ms(),
        .latency = wants_summary ? NEW(struct percentiles) : NULL,
        .has_bar = wants_bar && terminal_is_capable(STDERR_FILENO),
        .shares_terminal = isatty(STDOUT_FILENO),
    };
    for (size_t i = 0; i < RATE_SAMPLES; i++)
        progress->samples[i].at_ms = progress->started_ms;
}

void progress_release(struct batch_progress *progress)
{
    json_decref(progress->by_status);
    free(progress->latency);
}

void progress_count(struct batch_progress *progress, const char *status, struct slice result)
{
    if (progress->latency)
        add_usage(progress, result);
    if (progress->shares_terminal)
        progress_erase(progress);
    progress->results++;
    json_int_t count = json_integer_value(json_object_get(progress->by_status, status));
    json_object_set_new(progress->by_status, status, json_integer(count + 1));
}

/* Appends as many counts as fit in `room` columns. */
static void append_counts(const struct batch_progress *progress, const char *before_first, size_t room,
                          struct buffer *text)
{
    const char *separator = before_first, *status;
    json_t *count;
    json_object_foreach (progress->by_status, status, count) {
        if (json_integer_value(count) == 0)
            continue;
        size_t start = text->size;
        buffer_printf(text, "%s%" JSON_INTEGER_FORMAT " ", separator, json_integer_value(count));
        size_t columns = text->size - start;
        columns += terminal_append_status(text, status, STDERR_FILENO);
        if (columns > room) {
            buffer_resize(text, start);
            return;
        }
        room -= columns;
        separator = ", ";
    }
}

static size_t terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS;
}

/* Returns the recent results per second. A batch's start says little, above all after --resume. */
static double recent_rate(struct batch_progress *progress, double now_ms)
{
    struct rate_sample *samples = progress->samples, *newest = &samples[RATE_SAMPLES - 1];
    if (now_ms - newest->at_ms >= 1000 && progress->results > newest->results) {
        memmove(samples, samples + 1, (RATE_SAMPLES - 1) * sizeof *samples);
        *newest = (struct rate_sample){now_ms, progress->results};
    }
    return (double)(progress->results - samples->results) * 1000 / fmax(now_ms - samples->at_ms, 1);
}

void progress_draw(struct batch_progress *progress, double share)
{
    double now_ms = clock_monotonic_ms();
    if (!progress->has_bar || progress->jobs == 0 || now_ms - progress->drawn_ms < REDRAW_MS)
        return;
    progress->drawn_ms = now_ms;

    double total = (double)progress->jobs / (share > 0 ? share : 1), rate = recent_rate(progress, now_ms);
    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', (size_t)(BAR_CELLS * fmin((double)progress->results / total, 1)));
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "[%s] %" PRIu64 "/%s%.0f%s  %.*f/s", bar, progress->results,
                  share > 0 && share < 1 ? "~" : "", total, share > 0 ? "" : "+", rate < 10, rate);
    if (share > 0 && rate > 0) {
        buffer_append_text(&line, "  ");
        duration_append(&line, (total - (double)progress->results) * 1000 / rate);
        buffer_append_text(&line, " left");
    }

    /* A line that wrapped could not be drawn over. */
    size_t room = terminal_columns() - 1;
    buffer_resize(&line, MIN(line.size, room));
    append_counts(progress, "  ", room - line.size, &line);
    fprintf(stderr, "\r%s" CLEAR_TO_END_OF_LINE, buffer_slice(&line).data);
}

void progress_erase(struct batch_progress *progress)
{
    if (progress->drawn_ms > 0)
        fputs("\r" CLEAR_TO_END_OF_LINE, stderr);
    progress->drawn_ms = 0;
}

void progress_summarize(struct batch_progress *progress)
{
    AUTO_BUFFER struct buffer counts = {0};
    append_counts(progress, ": ", SIZE_MAX, &counts);
    fflush(stdout); /* say() cannot be used, since it would escape the colours */
    fprintf(stderr, "sandq: %" PRIu64 " job%s in %.1f s%s\n", progress->results,
            progress->results == 1 ? "" : "s", (clock_monotonic_ms() - progress->started_ms) / 1000,
            buffer_slice(&counts).data);
    if (progress->latency->count > 0)
        print_usage(progress);
}
