/*
 * `sandq submit`: one loop that prints the results that have come, sends the jobs that there is room for, and
 * sleeps until either side has more. The window of jobs without a printed result bounds its memory.
 */
#include "client/cli/commands.h"
#include "client/cli/connection.h"
#include "client/cli/exit_code.h"
#include "client/cli/job_reader.h"
#include "client/cli/line_check.h"
#include "client/cli/printer.h"
#include "client/cli/progress.h"
#include "client/cli/stall.h"
#include "client/cli/submit_batch.h"
#include "client/cli/terminal.h"

#include <inttypes.h>
#include <poll.h>

/* Otherwise each result costs the broker a fetch. */
#define BULK_LINGER_MS "100"

enum {
    WINDOW_JOBS = 50000,
    MAX_HELD_BYTES = 16 << 20,
    TURN_JOBS = 256, /* neither side may keep the other waiting */
};

/* Why no more jobs are being sent just now. */
enum pause {
    PAUSE_FOR_INPUT,
    PAUSE_FOR_RESULTS,
    PAUSE_FOR_FAIRNESS,
};

struct submission {
    const struct invocation *invocation;
    sandq_client *client;
    struct job_reader reader;
    struct error input_failure; /* reported last, so that the jobs before it still get their results */
    struct buffer job;
    void *unsent;     /* the tag of `job` until the client takes it: its place, or with --no-wait its line */
    uint64_t deleted; /* jobs whose record, or whose result, Kafka has deleted */
    bool had_job;
    bool batch_has_ended;
    struct printer printer;
    struct progress progress;
    struct stall stall;
};

static void submission_release(struct submission *submission)
{
    sandq_client_destroy(submission->client);
    job_reader_close(&submission->reader);
    buffer_release(&submission->job);
    printer_release(&submission->printer);
    progress_release(&submission->progress);
}

static int print_result(struct submission *submission, struct place *place, const char *status,
                        const struct buffer *text, struct error *error)
{
    if (text->failed)
        return error_no_memory(error);
    progress_count(&submission->progress, status, buffer_slice(text));
    return printer_fill(&submission->printer, place, buffer_slice(text), error);
}

static int print_arrived(struct submission *submission, struct error *error)
{
    for (int i = 0; i < TURN_JOBS; i++) {
        AUTO_ANSWER sandq_result *result = NULL;
        int status = sandq_receive(submission->client, 0, &result);
        if (status <= 0)
            return connection_check(submission->client, status, error);
        if (stall_observe(&submission->stall, result))
            continue;
        submission->deleted += slice_is(slice_of(sandq_result_error_code(result)), "record_deleted");
        void *tag = sandq_result_user_data(result);
        struct place *place =
            submission->invocation->no_wait ? printer_reserve(&submission->printer, (uintptr_t)tag) : tag;
        AUTO_BUFFER struct buffer text = {0};
        line_append_result(result, place->line, &text);
        if (print_result(submission, place, sandq_result_status(result), &text, error) < 0)
            return -error->number;
    }
    return 0;
}

/* Leaves the piece in `unsent`, or prints its rejection. */
static int take_piece(struct submission *submission, const struct piece *piece, struct error *error)
{
    struct progress *progress = &submission->progress;
    if (progress->results == progress->jobs)
        stall_restart(&submission->stall);
    bool is_job = line_check(submission->invocation, piece, progress->jobs++, &submission->job);
    submission->had_job |= is_job;
    if (is_job && submission->invocation->no_wait) {
        submission->unsent = (void *)(uintptr_t)piece->line;
        return 0;
    }
    struct place *place = printer_reserve(&submission->printer, piece->line);
    if (!is_job)
        return print_result(submission, place, "rejected", &submission->job, error);
    submission->unsent = place;
    return 0;
}

/* Returns an `enum pause`, or a failure. */
static int send_some(struct submission *submission, struct error *error)
{
    for (int i = 0; i < TURN_JOBS; i++) {
        if (submission->unsent) {
            int status = submit_batch_send(submission->invocation, submission->client,
                                           buffer_slice(&submission->job), submission->unsent, error);
            if (status < 0)
                return status == -EAGAIN ? PAUSE_FOR_RESULTS : status;
            submission->unsent = NULL;
        }
        if (submission->printer.place_count >= WINDOW_JOBS)
            return PAUSE_FOR_RESULTS;

        const struct piece *piece;
        if (job_reader_next(&submission->reader, &piece, &submission->input_failure) <= 0)
            return submission->reader.ended ? PAUSE_FOR_RESULTS : PAUSE_FOR_INPUT;
        if (take_piece(submission, piece, error) < 0)
            return -error->number;
    }
    return PAUSE_FOR_FAIRNESS;
}

static void keep_user_informed(struct submission *submission)
{
    struct progress *progress = &submission->progress;
    if (submission->invocation->no_wait)
        return;
    const char *hint =
        progress->results < progress->jobs ? stall_check(&submission->stall, submission->client) : NULL;
    if (hint) {
        progress_erase(progress);
        say("still waiting: %s", hint);
    }
    progress_draw(progress, job_reader_share(&submission->reader));
}

static int stream(struct submission *submission, struct error *error)
{
    for (;;) {
        int pause = print_arrived(submission, error) < 0 ? -error->number : send_some(submission, error);
        if (pause < 0)
            return pause;
        if (fflush(stdout) == EOF)
            return error_errno(error, "cannot write the results");
        bool all_sent = submission->reader.ended && !submission->unsent;
        if (all_sent && !TAKE_AND_LEAVE(submission->batch_has_ended, true) &&
            submit_batch_end(submission->invocation, submission->client, submission->had_job, error) < 0)
            return -error->number;
        if (all_sent && (submission->invocation->no_wait ? sandq_pending(submission->client)
                                                         : submission->printer.place_count) == 0)
            return 0;
        keep_user_informed(submission);

        struct pollfd sides[] = {
            {.fd = sandq_fd(submission->client), .events = POLLIN},
            {.fd = pause == PAUSE_FOR_INPUT ? submission->reader.fd : -1, .events = POLLIN},
        };
        poll(sides, LENGTH_OF(sides), pause == PAUSE_FOR_FAIRNESS ? 0 : STALL_CHECK_MS);
    }
}

static int give_up(struct submission *submission, const struct error *error)
{
    struct error ignored;
    printer_abandon(&submission->printer, &ignored);
    say("%s", error->message);
    uint64_t missing = submission->progress.jobs - submission->progress.results;
    const struct invocation *invocation = submission->invocation;
    if (missing > 0 && !invocation->no_wait)
        say("%" PRIu64 " of the %" PRIu64 " jobs that were read got no result%s", missing,
            submission->progress.jobs, invocation->local ? "" : "; those that reached Kafka may still run");
    if (error->number != ESTALE && sandq_batches_count(submission->client, SANDQ_COUNT_SENT) > 0 &&
        json_member(invocation->job, "batch"))
        say("--resume --batch %s goes on from here",
            json_string_value(json_member(invocation->job, "batch")));
    return EXIT_TROUBLE;
}

int command_submit(struct invocation *invocation)
{
    CLEANUP(submission_release)
    struct submission submission = {
        .invocation = invocation, .reader.fd = -1, .stall = stall_start(invocation)};
    printer_init(&submission.printer, stdout, invocation->ordered, MAX_HELD_BYTES);

    struct error error;
    size_t max_job_size = (size_t)invocation->settings.max_record_bytes;
    if (submit_batch_prepare(invocation, &error) < 0 ||
        job_reader_open(&submission.reader, invocation->operands[0], max_job_size, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    if (invocation->queue == SANDQ_QUEUE_BULK &&
        !settings_was_given(&invocation->settings, "result-linger-ms"))
        json_array_append_new(invocation->setting_flags,
                              json_pack("[ss]", "result-linger-ms", BULK_LINGER_MS));
    if (connection_open(invocation, NULL, NULL, &submission.client, &error) < 0 ||
        submit_batch_begin(invocation, submission.client, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);

    /* A bar would draw over jobs that are being typed. */
    progress_init(&submission.progress, !invocation->quiet && !isatty(submission.reader.fd),
                  !invocation->quiet);
    int status = stream(&submission, &error);
    progress_erase(&submission.progress);
    if (status < 0)
        return give_up(&submission, &error);
    if (invocation->no_wait && !invocation->quiet && submission.progress.results > 0)
        say("%" PRIu64 " could not be sent, and their results are on stdout", submission.progress.results);
    else if (!invocation->no_wait && !invocation->quiet)
        progress_summarize(&submission.progress);
    submit_batch_summarize(invocation, submission.client);
    if (submission.deleted > 0)
        say("Kafka has deleted %" PRIu64 " of the jobs or their results; their lines say record_deleted",
            submission.deleted);
    if (submission.input_failure.number)
        return fail_with(EXIT_TROUBLE, &submission.input_failure);
    return submission.deleted > 0 ? EXIT_TROUBLE : EXIT_SUCCESS;
}
