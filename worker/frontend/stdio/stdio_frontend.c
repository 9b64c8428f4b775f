/*
 * A window of jobs is in the schedule. Lines past it wait in the backlog, but for a cancel, which has its
 * effect as it is read. Reading stops when the backlog is full, or too much output is unwritten.
 */
#include "worker/frontend/stdio/stdio_frontend.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/protocol/required_key.h"
#include "common/protocol/session_key.h"
#include "common/protocol/validation/parse.h"
#include "worker/executor/events.h"
#include "worker/frontend/stdio/backlog.h"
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
    SETTLING_RECHECK_MS = 10,
};

/* A result whose session waits to hear that it is written. */
struct receipt {
    STAILQ_ENTRY(receipt) link;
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
    struct backlog backlog;
    STAILQ_HEAD(, receipt) receipts;
    struct trigger *advance;

    int64_t line_index;
    size_t unfinished_jobs, unfinished_bytes, polls;
    int signals_seen;
};

static void write_result(struct stdio_front *front, const struct job *job, const struct result *result)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    size_t room = result_room((size_t)front->settings->max_record_bytes);
    alloc_require(result_render(job, result, room, &text, &error) == 0);
    streams_write_line(&front->streams, buffer_slice(&text));
}

static void on_answer(void *context, const struct answer *answer)
{
    struct stdio_front *front = context;
    write_result(front, answer->job, answer->result);
    if (answer->awaiting_epoch) {
        struct receipt *receipt = NEW(struct receipt);
        *receipt = (struct receipt){.end = front->streams.queued, .epoch = answer->awaiting_epoch};
        session_key_of(answer->job, receipt->key);
        STAILQ_INSERT_TAIL(&front->receipts, receipt, link);
    }
    front->unfinished_jobs--;
    front->unfinished_bytes -= answer->weight;
    front->polls -= job_is_poll(answer->job);
    trigger_soon(front->advance);
}

/* With `all`, also those that will never be written. */
static void settle_receipts(struct stdio_front *front, bool all)
{
    while (!STAILQ_EMPTY(&front->receipts)) {
        bool is_written = STAILQ_FIRST(&front->receipts)->end <= front->streams.written;
        if (!is_written && !all)
            break;
        AUTO_FREE struct receipt *receipt = STAILQ_FIRST(&front->receipts);
        STAILQ_REMOVE_HEAD(&front->receipts, link);
        executor_report_delivery(front->executor, receipt->key, receipt->epoch, is_written);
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

static bool parse_line(void *context, const struct line *line, struct job *job, struct problem *problem)
{
    const struct settings *settings = ((struct stdio_front *)context)->settings;
    struct source source = line_source(line);
    return job_parse(line->text, &source, (size_t)settings->max_record_bytes, job, problem) &&
           required_key_allows(&settings->required_reuse_key, job, problem);
}

static void carry_out_cancel(struct stdio_front *front, const struct job *job, struct result *result)
{
    if (job->deadline_ms != JOB_NO_DEADLINE && job->deadline_ms <= clock_wall_ms()) {
        refusal_apply(REFUSAL_PAST_DEADLINE, result);
        return;
    }
    AUTO_CANCEL struct cancel cancel;
    cancel_read(job, &cancel);
    alloc_require(!cancel.pattern.failed);
    struct cancel_tally tally = schedule_cancel(front->schedule, &cancel);
    tally.queued += backlog_cancel(&front->backlog, &cancel, parse_line, front);
    cancel_report(&tally, result);
}

static void take_job(struct stdio_front *front, const struct line *line)
{
    AUTO_JOB struct job job;
    AUTO_RESULT struct result result = {0};
    bool is_good = parse_line(front, line, &job, &result.problem);
    if (is_good && line->is_cancelled) {
        result.queue_ms = source_age_ms(&job.source, clock_wall_ms());
        refusal_apply(REFUSAL_CANCELLED, &result);
    } else if (is_good && job.op->id == OP_ID_cancel) {
        carry_out_cancel(front, &job, &result);
    } else if (is_good) {
        front->unfinished_jobs++;
        front->unfinished_bytes += line->text.size;
        front->polls += job_is_poll(&job);
        schedule_add(front->schedule, &job, line->text.size);
        return;
    }
    write_result(front, &job, &result);
}

static bool is_cancel(struct stdio_front *front, const struct line *line)
{
    /* No other line is worth parsing twice. A name with an escape in it has a backslash. */
    const struct slice text = line->text;
    if (!memmem(text.data, text.size, "\"cancel\"", 8) && !memmem(text.data, text.size, "\\u00", 4))
        return false;
    AUTO_JOB struct job job;
    AUTO_PROBLEM struct problem ignored = {0};
    return parse_line(front, line, &job, &ignored) && job.op->id == OP_ID_cancel;
}

static bool window_has_room(const struct stdio_front *front)
{
    return front->unfinished_jobs - MIN(front->polls, MAX_POLLS) < WINDOW_JOBS &&
           front->unfinished_bytes < WINDOW_BYTES;
}

/* Returns false if there is no line to take. */
static bool take_line(struct stdio_front *front)
{
    struct line *waited = backlog_take(&front->backlog, window_has_room(front));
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
    struct line line = {.index = front->line_index++, .read_at_ms = clock_wall_ms(), .text = text};
    if (window_has_room(front) || is_cancel(front, &line))
        take_job(front, &line);
    else
        backlog_add(&front->backlog, &line);
    return true;
}

static void advance(void *context)
{
    struct stdio_front *front = context;
    settle_receipts(front, false);
    while (unwritten(front) < MAX_UNWRITTEN_BYTES && take_line(front))
        ;
    if (!streams_are_drained(&front->streams) || front->unfinished_jobs > 0)
        return;
    if (executor_awaits_delivery(front->executor))
        trigger_after(front->advance, SETTLING_RECHECK_MS);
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
    /* A daemon can wait for its runtime; someone at a terminal should hear of it. */
    if (executor_check_health(executor, error) < 0)
        return -error->number;

    struct stdio_front front = {.base = base, .settings = settings, .executor = executor};
    front.schedule = schedule_new(base, settings, executor, on_answer, &front);
    front.advance = trigger_new(base, advance, &front);
    STAILQ_INIT(&front.receipts);
    backlog_init(&front.backlog);
    streams_open(&front.streams, base, advance, &front, error);
    events_set_sink(executor, &(struct event_sink){has_room_for_events, write_event, !settings->events, true},
                    &front);
    struct trigger *terminated = trigger_new_signal(base, SIGTERM, on_signal, &front);
    struct trigger *interrupted = trigger_new_signal(base, SIGINT, on_signal, &front);

    event_base_dispatch(base);

    trigger_destroy(interrupted);
    trigger_destroy(terminated);
    events_set_sink(executor, NULL, NULL);
    settle_receipts(&front, true);
    streams_close(&front.streams);
    backlog_clear(&front.backlog);
    trigger_destroy(front.advance);
    schedule_destroy(front.schedule);
    return front.streams.failure;
}
