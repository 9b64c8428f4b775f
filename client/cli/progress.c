#include "client/cli/progress.h"

#include "client/cli/terminal.h"
#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    BAR_CELLS = 12,
    REDRAW_MS = 100,
    USUAL_COLUMNS = 80,
};

#define CLEAR_TO_END_OF_LINE "\033[K"

void progress_init(struct progress *progress, bool wants_bar, bool wants_summary)
{
    *progress = (struct progress){
        .by_status = alloc_checked(json_pack("{si}", "ok", 0)), /* so that it comes first */
        .started_ms = clock_monotonic_ms(),
        .figures = wants_summary ? NEW(struct figures) : NULL,
        .has_bar = wants_bar && terminal_is_capable(STDERR_FILENO),
        .shares_terminal = isatty(STDOUT_FILENO),
    };
    for (size_t i = 0; i < RATE_SAMPLES; i++)
        progress->samples[i].at_ms = progress->started_ms;
}

void progress_release(struct progress *progress)
{
    json_decref(progress->by_status);
    free(progress->figures);
}

void progress_count(struct progress *progress, const char *status, struct slice result)
{
    if (progress->figures)
        figures_add(progress->figures, result);
    if (progress->shares_terminal)
        progress_erase(progress);
    progress->results++;
    json_int_t count = json_integer_value(json_object_get(progress->by_status, status));
    json_object_set_new(progress->by_status, status, json_integer(count + 1));
}

/* As many as fit in `room` columns. */
static void append_counts(const struct progress *progress, const char *before_first, size_t room,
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
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

/* Results a second, of late: a batch's start says little, least of all that of one which is resumed. */
static double recent_rate(struct progress *progress, double now_ms)
{
    struct sample *samples = progress->samples, *newest = &samples[RATE_SAMPLES - 1];
    if (now_ms - newest->at_ms >= 1000 && progress->results > newest->results) {
        memmove(samples, samples + 1, (RATE_SAMPLES - 1) * sizeof *samples);
        *newest = (struct sample){now_ms, progress->results};
    }
    return (double)(progress->results - samples->results) * 1000 / fmax(now_ms - samples->at_ms, 1);
}

void progress_draw(struct progress *progress, double share)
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

void progress_erase(struct progress *progress)
{
    if (progress->drawn_ms > 0)
        fputs("\r" CLEAR_TO_END_OF_LINE, stderr);
    progress->drawn_ms = 0;
}

void progress_summarize(struct progress *progress)
{
    AUTO_BUFFER struct buffer counts = {0};
    AUTO_BUFFER struct buffer figures = {0};
    append_counts(progress, ": ", SIZE_MAX, &counts);
    figures_describe(progress->figures, &figures);
    fflush(stdout); /* as say() does, which would show the colours as text */
    fprintf(stderr, "sandq: %" PRIu64 " job%s in %.1f s%s\n", progress->results,
            progress->results == 1 ? "" : "s", (clock_monotonic_ms() - progress->started_ms) / 1000,
            buffer_slice(&counts).data);
    if (figures.size > 0)
        say("%s", figures.data);
}
