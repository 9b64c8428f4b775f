/*
 * The schedule has a window of jobs. Further lines wait in the backlog, but a cancel takes effect as it is
 * read. Reading stops when the backlog is full, or too much output is unwritten.
 */
#include "worker/frontend/stdio/stdio_frontend.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/list.h"
#include "common/protocol/cancel.h"
#include "common/protocol/required_key.h"
#include "common/protocol/session_key.h"
#include "common/protocol/validation/parse.h"
#include "worker/executor/events.h"
#include "worker/frontend/stdio/schedule.h"
#include "worker/frontend/stdio/streams.h"

#include <signal.h>
#include <sys/param.h>
enum {
    WINDOW_JOBS = 1024,
    WINDOW_BYTES = 32 << 20,
    MAX_POLLS = 8192, /* more than these fill the window like any other job */
    MAX_BACKLOG_BYTES = 16 << 20,
    MAX_UNWRITTEN_BYTES = 8 << 20,
    ROOMY_UNWRITTEN_BYTES = 1 << 20,
    DELIVERY_RECHECK_MS = 10,
};

struct input_line {
    TAILQ_ENTRY(input_line) link;
    int64_t index, read_at_ms;
    bool is_cancelled;
    bool is_tagged; /* a line is parsed for its tag once, at the first cancel */
    struct buffer tag;
    struct slice text; /* owned */
};

TAILQ_HEAD(line_list, input_line);

/* Input lines that were read past the window in search of a cancel, and that wait as text. */
struct line_backlog {
    struct line_list waiting, cancelled;
    size_t bytes;
};

/* A result whose session waits to hear that it is written. */
struct unwritten_result {
    STAILQ_ENTRY(unwritten_result) link;
    uint64_t end; /* of its line in the output */
    int64_t epoch;
    char key[SESSION_KEY_SIZE];
};

struct stdio_front {
    struct event_base *base;
    const struct settings *settings;
    struct executor *executor;
    struct schedule *schedule;
    struct streams streams;
    struct line_backlog backlog;
    STAILQ_HEAD(, unwritten_result) deliveries;
    struct trigger *advance;

    int64_t line_index;
    size_t unfinished_jobs, unfinished_bytes, polls;
    int signals_seen;
};

static size_t weight_of(const struct input_line *line)
{
    return sizeof *line + line->text.size;
}

static struct source line_source(const struct input_line *line)
{
    return (struct source){.topic = "stdio", .offset = line->index, .timestamp = line->read_at_ms};
}

static bool parse_line(const struct settings *settings, const struct input_line *line, struct job *job,
                       struct problem *problem)
{
    struct source source = line_source(line);
    return job_parse(line->text, &source, (size_t)settings->max_record_bytes, job, problem) &&
           required_key_allows(&settings->required_reuse_key, job, problem);
}

static void line_destroy(struct input_line *line)
{
    buffer_release(&line->tag);
    free((char *)line->text.data);
    free(line);
}

/* Adds a copy of the line. */
static void backlog_add(struct line_backlog *backlog, const struct input_line *line)
{
    struct input_line *copy = NEW(struct input_line);
    *copy = (struct input_line){
        .index = line->index, .read_at_ms = line->read_at_ms, .text = alloc_slice(line->text)};
    TAILQ_INSERT_TAIL(&backlog->waiting, copy, link);
    backlog->bytes += weight_of(copy);
}

/* Returns NULL for an invalid job, which is rejected rather than cancelled. */
static const char *tag_of(struct input_line *line, const struct settings *settings)
{
    if (!TAKE_AND_LEAVE(line->is_tagged, true)) {
        AUTO_JOB struct job job;
        AUTO_PROBLEM struct problem ignored = {0};
        if (parse_line(settings, line, &job, &ignored))
            cancel_append_tag(&line->tag, &job);
        alloc_require(!line->tag.failed);
    }
    return line->tag.data;
}

/* Marks the waiting lines that the cancel matches, and returns their number. */
static int64_t backlog_cancel(struct line_backlog *backlog, const struct cancel *cancel,
                              const struct settings *settings)
{
    int64_t found = 0;
    TAILQ_FOREACH_SAFE (line, &backlog->waiting, link) {
        struct source source = line_source(line);
        line->is_cancelled = cancel_matches(cancel, tag_of(line, settings), &source);
        if (line->is_cancelled) {
            TAILQ_REMOVE(&backlog->waiting, line, link);
            TAILQ_INSERT_TAIL(&backlog->cancelled, line, link);
            found++;
        }
    }
    return found;
}

/* Takes a cancelled line, or else with `any` the oldest line. Returns NULL if there is none. */
static struct input_line *backlog_take(struct line_backlog *backlog, bool any)
{
    struct line_list *list =
        any && TAILQ_EMPTY(&backlog->cancelled) ? &backlog->waiting : &backlog->cancelled;
    struct input_line *line = TAILQ_FIRST(list);
    if (line) {
        TAILQ_REMOVE(list, line, link);
        backlog->bytes -= weight_of(line);
    }
    return line;
}

static void backlog_clear(struct line_backlog *backlog)
{
    for (struct input_line *line; (line = backlog_take(backlog, true));)
        line_destroy(line);
}

static void write_result(struct stdio_front *front, const struct job *job, const struct result *result)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    size_t room = result_room((size_t)front->settings->max_record_bytes);
    alloc_require(result_render(job, result, room, &text, &error) == 0);
    streams_write_line(&front->streams, buffer_slice(&text));
}

static void on_result(void *context, const struct job *job, const struct result *result, size_t weight,
                      int64_t awaiting_epoch)
{
    struct stdio_front *front = context;
    write_result(front, job, result);
    if (awaiting_epoch) {
        struct unwritten_result *delivery = NEW(struct unwritten_result);
        *delivery = (struct unwritten_result){.end = front->streams.queued, .epoch = awaiting_epoch};
        session_key_of(job, delivery->key);
        STAILQ_INSERT_TAIL(&front->deliveries, delivery, link);
    }
    front->unfinished_jobs--;
    front->unfinished_bytes -= weight;
    front->polls -= job_is_poll(job);
    trigger_soon(front->advance);
}

/* Tells sessions which of their results are written. With `all`, it reports the rest as undelivered. */
static void report_deliveries(struct stdio_front *front, bool all)
{
    while (!STAILQ_EMPTY(&front->deliveries)) {
        bool is_written = STAILQ_FIRST(&front->deliveries)->end <= front->streams.written;
        if (!is_written && !all)
            break;
        AUTO_FREE struct unwritten_result *delivery = STAILQ_FIRST(&front->deliveries);
        STAILQ_REMOVE_HEAD(&front->deliveries, link);
        executor_report_delivery(front->executor, delivery->key, delivery->epoch, is_written);
    }
}

static uint64_t unwritten(const struct stdio_front *front)
{
    return front->streams.queued - front->streams.written;
}

static bool has_room_for_events(void *front)
{
    return unwritten(front) < ROOMY_UNWRITTEN_BYTES;
}

static void write_event(void *context, const struct event_record *record)
{
    struct stdio_front *front = context;
    streams_write_line(&front->streams, record->value);
}

static void apply_cancel(struct stdio_front *front, const struct job *job, struct result *result)
{
    if (job->deadline_ms != JOB_NO_DEADLINE && job->deadline_ms <= clock_wall_ms()) {
        refusal_apply(REFUSAL_PAST_DEADLINE, result);
        return;
    }
    AUTO_CANCEL struct cancel cancel;
    cancel_read(job, &cancel);
    alloc_require(!cancel.pattern.failed);
    struct cancel_tally tally = schedule_cancel(front->schedule, &cancel);
    tally.queued += backlog_cancel(&front->backlog, &cancel, front->settings);
    cancel_report(&tally, result);
}

static void take_job(struct stdio_front *front, const struct input_line *line)
{
    AUTO_JOB struct job job;
    AUTO_RESULT struct result result = {0};
    bool is_good = parse_line(front->settings, line, &job, &result.problem);
    if (is_good && line->is_cancelled) {
        result.queue_ms = source_age_ms(&job.source, clock_wall_ms());
        refusal_apply(REFUSAL_CANCELLED, &result);
    } else if (is_good && job.op->id == OP_ID_cancel) {
        apply_cancel(front, &job, &result);
    } else if (is_good) {
        front->unfinished_jobs++;
        front->unfinished_bytes += line->text.size;
        front->polls += job_is_poll(&job);
        schedule_add(front->schedule, &job, line->text.size);
        return;
    }
    write_result(front, &job, &result);
}

static bool is_cancel(const struct stdio_front *front, const struct input_line *line)
{
    /* Most lines are not worth parsing twice. The name may also be spelt with escapes. */
    const struct slice text = line->text;
    if (!memmem(text.data, text.size, "\"cancel\"", 8) && !memmem(text.data, text.size, "\\u00", 4))
        return false;
    AUTO_JOB struct job job;
    AUTO_PROBLEM struct problem ignored = {0};
    return parse_line(front->settings, line, &job, &ignored) && job.op->id == OP_ID_cancel;
}

static bool window_has_room(const struct stdio_front *front)
{
    return front->unfinished_jobs - MIN(front->polls, MAX_POLLS) < WINDOW_JOBS &&
           front->unfinished_bytes < WINDOW_BYTES;
}

/* Returns false if there is no line to take. */
static bool take_line(struct stdio_front *front)
{
    struct input_line *waited = backlog_take(&front->backlog, window_has_room(front));
    if (waited) {
        take_job(front, waited);
        line_destroy(waited);
        return true;
    }
    if (front->backlog.bytes >= MAX_BACKLOG_BYTES)
        return false;
    struct slice text = streams_read_line(&front->streams, (size_t)front->settings->max_record_bytes);
    if (!text.data)
        return false;
    struct input_line line = {.index = front->line_index++, .read_at_ms = clock_wall_ms(), .text = text};
    if (window_has_room(front) || is_cancel(front, &line))
        take_job(front, &line);
    else
        backlog_add(&front->backlog, &line);
    return true;
}

static void advance(void *context)
{
    struct stdio_front *front = context;
    report_deliveries(front, false);
    while (unwritten(front) < MAX_UNWRITTEN_BYTES && take_line(front))
        ;
    if (!streams_are_drained(&front->streams) || front->unfinished_jobs > 0)
        return;
    if (executor_awaits_delivery(front->executor))
        trigger_after(front->advance, DELIVERY_RECHECK_MS);
    else
        event_base_loopbreak(front->base);
}

/* The first signal lets running jobs finish; the second does not. */
static void on_signal(void *context)
{
    struct stdio_front *front = context;
    streams_stop_reading(&front->streams);
    backlog_clear(&front->backlog);
    schedule_cancel_all(front->schedule, ++front->signals_seen > 1);
    advance(front);
}

int stdio_frontend_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                       struct error *error)
{
    /* A daemon can wait for its runtime to recover, but someone at a terminal should see the error. */
    if (executor_check_health(executor, error) < 0)
        return -error->number;

    struct stdio_front front = {.base = base, .settings = settings, .executor = executor};
    front.schedule = schedule_new(base, settings, executor, on_result, &front);
    front.advance = trigger_new(base, advance, &front);
    STAILQ_INIT(&front.deliveries);
    TAILQ_INIT(&front.backlog.waiting);
    TAILQ_INIT(&front.backlog.cancelled);
    streams_open(&front.streams, base, advance, &front, error);
    executor_set_event_sink(
        executor, &(struct event_sink){has_room_for_events, write_event, !settings->events, true}, &front);
    struct trigger *terminated = trigger_new_signal(base, SIGTERM, on_signal, &front);
    struct trigger *interrupted = trigger_new_signal(base, SIGINT, on_signal, &front);

    event_base_dispatch(base);

    trigger_destroy(interrupted);
    trigger_destroy(terminated);
    executor_set_event_sink(executor, NULL, NULL);
    report_deliveries(&front, true);
    streams_close(&front.streams);
    backlog_clear(&front.backlog);
    trigger_destroy(front.advance);
    schedule_destroy(front.schedule);
    return front.streams.failure;
}
