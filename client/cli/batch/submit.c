/*
 * `sandq submit` is one loop that prints the results that have come, sends the jobs that there is room for,
 * and sleeps until there is more to do. A window of jobs without a printed result bounds its memory.
 */
#include "client/cli/batch/commands.h"
#include "client/cli/batch/job_reader.h"
#include "client/cli/batch/line_check.h"
#include "client/cli/batch/printer.h"
#include "client/cli/batch/progress.h"
#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/connection.h"
#include "client/cli/request/stall.h"
#include "client/cli/terminal/message.h"
#include "common/base/digest.h"
#include "common/protocol/validation/fields.h"

#include <inttypes.h>
#include <poll.h>

/* Without a linger, each result costs the broker a fetch. */
#define BULK_LINGER_MS "100"

enum {
    WINDOW_JOBS = 50000,
    MAX_HELD_BYTES = 16 << 20,
    STEP_JOBS = 256, /* so that sending and printing take turns */
};

/* Why no more jobs are being sent just now. */
enum pause {
    PAUSE_FOR_INPUT,
    PAUSE_FOR_RESULTS,
    PAUSE_FOR_FAIRNESS,
};

struct submission {
    const struct cli_invocation *invocation;
    sandq_client *client;
    struct job_reader reader;
    struct error input_failure; /* reported last, so that the jobs before it still get their results */
    struct buffer job;
    void *unsent;     /* the tag of `job` until it is sent: its output slot, or with --no-wait its line */
    uint64_t deleted; /* jobs whose record, or whose result, Kafka has deleted */
    bool had_job;
    bool batch_has_ended;
    struct printer printer;
    struct batch_progress progress;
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

static const char *field_of(const struct cli_invocation *invocation, const char *name)
{
    return json_member_string(invocation->job, name);
}

/* Whether the command would be useless without the batch's record. */
static bool needs_record(const struct cli_invocation *invocation)
{
    return invocation->no_wait || invocation->resume;
}

static bool is_bad_label(const char *text)
{
    return text && (!*text || strlen(text) > MAX_LABEL_BYTES);
}

/* Refuses flags that do not go together, and generates a label if --no-wait needs one. */
static int prepare_batch(struct cli_invocation *invocation, struct error *error)
{
    if (invocation->local && needs_record(invocation))
        return error_set(error, EINVAL, "--%s needs a cluster: with --local, jobs end with the command",
                         invocation->resume ? "resume" : "no-wait");
    if (is_bad_label(field_of(invocation, "batch")) || is_bad_label(field_of(invocation, "tenant")))
        return error_set(error, EINVAL, "--batch and --tenant each take 1 to %d bytes", MAX_LABEL_BYTES);
    if (field_of(invocation, "batch") || !needs_record(invocation))
        return 0;
    if (invocation->resume)
        return error_set(error, EINVAL, "--resume needs --batch LABEL, to know which batch");
    char token[TOKEN_TEXT_SIZE];
    if (token_generate(token, error) < 0)
        return -error->number;
    invocation->label_is_generated = true;
    return job_set(invocation->job, "batch", json_sprintf("batch-%s", token));
}

static int begin_batch(const struct cli_invocation *invocation, sandq_client *client, struct error *error)
{
    enum sandq_batches mode = invocation->resume ? SANDQ_BATCHES_RESUME : SANDQ_BATCHES_NEW;
    return invocation->local ? 0 : connection_check(client, sandq_batches_begin(client, mode), error);
}

/* True if the command goes on without the batch's record. */
static bool continues_without_record(const struct cli_invocation *invocation, const sandq_client *client,
                                     int status)
{
    if (status != -ENOTSUP || needs_record(invocation))
        return false;
    say("%s; the jobs run, but cannot be resumed", sandq_error(client));
    return true;
}

static int send_job(const struct cli_invocation *invocation, sandq_client *client, struct slice job,
                    void *tag, struct error *error)
{
    __typeof__(sandq_submit) *send = invocation->no_wait ? sandq_send : sandq_submit;
    int status = send(client, invocation->queue, job.data, job.size, tag);
    if (continues_without_record(invocation, client, status))
        status = send(client, invocation->queue, job.data, job.size, tag);
    return connection_check(client, status, error);
}

static int end_batch(const struct cli_invocation *invocation, sandq_client *client, bool had_job,
                     struct error *error)
{
    const char *label = field_of(invocation, "batch");
    /* An input without jobs is a batch too, or a reader would be given the label's previous use. */
    if (label && !invocation->local && !had_job) {
        int status = sandq_batches_add(client, field_of(invocation, "tenant"), label);
        if (status < 0 && !continues_without_record(invocation, client, status))
            return connection_check(client, status, error);
    }
    return connection_check(client, sandq_batches_end(client), error);
}

static void summarize_batch(const struct cli_invocation *invocation, const sandq_client *client)
{
    uint64_t sent = sandq_batches_count(client, SANDQ_COUNT_SENT);
    uint64_t left_out = sandq_batches_count(client, SANDQ_COUNT_LEFT_OUT);
    const char *label = field_of(invocation, "batch"), *tenant = field_of(invocation, "tenant");
    if (invocation->resume && !invocation->quiet)
        say("%" PRIu64 " had been sent before, and %" PRIu64 " were sent now",
            sandq_batches_count(client, SANDQ_COUNT_RESUMED), sent);
    if (left_out > 0)
        say("the input has changed: %" PRIu64
            " of the jobs that were sent before are not in it. They stay in the "
            "batch, and 'sandq results' prints their results too",
            left_out);
    if (invocation->no_wait && (!invocation->quiet || invocation->label_is_generated))
        say("sent %" PRIu64 " job%s%s; for the results: sandq results --follow --batch %s%s%s", sent,
            sent == 1 ? "" : "s",
            invocation->label_is_generated ? ", and labelled any that had no label" : "", label,
            tenant ? " --tenant " : "", tenant ? tenant : "");
}

static int print_result(struct submission *submission, struct output_slot *slot, const char *status,
                        const struct buffer *text, struct error *error)
{
    if (text->failed)
        return error_no_memory(error);
    progress_count(&submission->progress, status, buffer_slice(text));
    return printer_fill(&submission->printer, slot, buffer_slice(text), error);
}

static int print_arrived(struct submission *submission, struct error *error)
{
    for (int i = 0; i < STEP_JOBS; i++) {
        AUTO_ANSWER sandq_result *result = NULL;
        int status = sandq_receive(submission->client, 0, &result);
        if (status <= 0)
            return connection_check(submission->client, status, error);
        if (stall_observe(&submission->stall, result))
            continue;
        submission->deleted += outcome_has_code(result, "record_deleted");
        void *tag = sandq_result_user_data(result);
        struct output_slot *slot =
            submission->invocation->no_wait ? printer_reserve(&submission->printer, (uintptr_t)tag) : tag;
        AUTO_BUFFER struct buffer text = {0};
        line_append_result(result, slot->line, &text);
        if (print_result(submission, slot, sandq_result_status(result), &text, error) < 0)
            return -error->number;
    }
    return 0;
}

/* Makes the piece the next job to send, or prints its rejection. */
static int take_piece(struct submission *submission, const struct piece *piece, struct error *error)
{
    struct batch_progress *progress = &submission->progress;
    if (progress->results == progress->jobs)
        stall_restart(&submission->stall);
    bool is_job = line_check(submission->invocation, piece, progress->jobs++, &submission->job);
    submission->had_job |= is_job;
    if (is_job && submission->invocation->no_wait) {
        submission->unsent = (void *)(uintptr_t)piece->line;
        return 0;
    }
    struct output_slot *slot = printer_reserve(&submission->printer, piece->line);
    if (!is_job)
        return print_result(submission, slot, "rejected", &submission->job, error);
    submission->unsent = slot;
    return 0;
}

/* Returns an `enum pause`, or a failure. */
static int send_some(struct submission *submission, struct error *error)
{
    for (int i = 0; i < STEP_JOBS; i++) {
        if (submission->unsent) {
            int status = send_job(submission->invocation, submission->client, buffer_slice(&submission->job),
                                  submission->unsent, error);
            if (status < 0)
                return status == -EAGAIN ? PAUSE_FOR_RESULTS : status;
            submission->unsent = NULL;
        }
        if (submission->printer.slot_count >= WINDOW_JOBS)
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
    struct batch_progress *progress = &submission->progress;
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
            end_batch(submission->invocation, submission->client, submission->had_job, error) < 0)
            return -error->number;
        if (all_sent && (submission->invocation->no_wait ? sandq_pending(submission->client)
                                                         : submission->printer.slot_count) == 0)
            return 0;
        keep_user_informed(submission);

        struct pollfd fds[] = {
            {.fd = sandq_fd(submission->client), .events = POLLIN},
            {.fd = pause == PAUSE_FOR_INPUT ? submission->reader.fd : -1, .events = POLLIN},
        };
        poll(fds, LENGTH_OF(fds), pause == PAUSE_FOR_FAIRNESS ? 0 : STALL_CHECK_MS);
    }
}

static int give_up(struct submission *submission, const struct error *error)
{
    struct error ignored;
    printer_abandon(&submission->printer, &ignored);
    say("%s", error->message);
    uint64_t missing = submission->progress.jobs - submission->progress.results;
    const struct cli_invocation *invocation = submission->invocation;
    if (missing > 0 && !invocation->no_wait)
        say("%" PRIu64 " of the %" PRIu64 " jobs that were read got no result%s", missing,
            submission->progress.jobs, invocation->local ? "" : "; those that reached Kafka may still run");
    if (error->number != ESTALE && sandq_batches_count(submission->client, SANDQ_COUNT_SENT) > 0 &&
        field_of(invocation, "batch"))
        say("--resume --batch %s goes on from here", field_of(invocation, "batch"));
    return EXIT_TROUBLE;
}

int command_submit(struct cli_invocation *invocation)
{
    CLEANUP(submission_release)
    struct submission submission = {
        .invocation = invocation, .reader.fd = -1, .stall = stall_start(invocation)};
    printer_init(&submission.printer, stdout, invocation->ordered, MAX_HELD_BYTES);

    struct error error;
    size_t max_job_size = (size_t)invocation->settings.max_record_bytes;
    if (prepare_batch(invocation, &error) < 0 ||
        job_reader_open(&submission.reader, invocation->operands[0], max_job_size, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    if (invocation->queue == SANDQ_QUEUE_BULK &&
        !settings_was_given(&invocation->settings, "result-linger-ms"))
        invocation_note_setting(invocation->setting_flags, "result-linger-ms", BULK_LINGER_MS);
    if (connection_open(invocation, NULL, NULL, &submission.client, &error) < 0 ||
        begin_batch(invocation, submission.client, &error) < 0)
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
    summarize_batch(invocation, submission.client);
    if (submission.deleted > 0)
        say("Kafka has deleted %" PRIu64 " of the jobs or their results; their lines say record_deleted",
            submission.deleted);
    if (submission.input_failure.number)
        return fail_with(EXIT_TROUBLE, &submission.input_failure);
    return submission.deleted > 0 ? EXIT_TROUBLE : EXIT_SUCCESS;
}
