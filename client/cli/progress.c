#include "client/cli/progress.h"

#include "client/cli/terminal.h"
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"

#include <inttypes.h>
#include <sys/ioctl.h>

enum {
    BAR_CELLS = 24,
    REDRAW_MS = 100,
    USUAL_COLUMNS = 80,
};

#define CLEAR_TO_END_OF_LINE "\033[K"

void progress_init(struct progress *progress, bool wants_bar)
{
    *progress = (struct progress){
        .by_status = alloc_checked(json_pack("{si}", "ok", 0)), /* so that it comes first */
        .started_ms = clock_monotonic_ms(),
        .has_bar = wants_bar && isatty(STDERR_FILENO) && !slice_is(slice_of(getenv("TERM")), "dumb"),
        .shares_terminal = isatty(STDOUT_FILENO),
    };
}

void progress_release(struct progress *progress)
{
    json_decref(progress->by_status);
}

void progress_count(struct progress *progress, const char *status)
{
    if (progress->shares_terminal)
        progress_erase(progress);
    progress->results++;
    json_int_t count = json_integer_value(json_object_get(progress->by_status, status));
    json_object_set_new(progress->by_status, status, json_integer(count + 1));
}

static void append_counts(const struct progress *progress, const char *before_first, struct buffer *text)
{
    const char *separator = before_first, *status;
    json_t *count;
    json_object_foreach (progress->by_status, status, count) {
        if (json_integer_value(count) == 0)
            continue;
        buffer_printf(text, "%s%" JSON_INTEGER_FORMAT " ", separator, json_integer_value(count));
        terminal_append_safe(text, slice_of(status));
        separator = ", ";
    }
}

static size_t terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

void progress_draw(struct progress *progress, bool more_jobs_may_come)
{
    double now_ms = clock_monotonic_ms();
    if (!progress->has_bar || progress->jobs == 0 || now_ms - progress->drawn_ms < REDRAW_MS)
        return;
    progress->drawn_ms = now_ms;

    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', (size_t)(BAR_CELLS * progress->results / progress->jobs));
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "[%s] %" PRIu64 "/%" PRIu64 "%s  %.0f s", bar, progress->results, progress->jobs,
                  more_jobs_may_come ? "+" : "", (now_ms - progress->started_ms) / 1000);
    append_counts(progress, "  ", &line);

    /* A line that wrapped could not be drawn over. */
    struct slice shown = utf8_head(buffer_slice(&line), terminal_columns() - 1);
    fprintf(stderr, "\r%.*s" CLEAR_TO_END_OF_LINE, (int)shown.size, shown.data);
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
    append_counts(progress, ": ", &counts);
    say("%" PRIu64 " job%s in %.1f s%s", progress->results, progress->results == 1 ? "" : "s",
        (clock_monotonic_ms() - progress->started_ms) / 1000, buffer_slice(&counts).data);
}
