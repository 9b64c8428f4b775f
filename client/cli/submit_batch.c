#include "client/cli/submit_batch.h"

#include "client/cli/connection.h"
#include "client/cli/job_fields.h"
#include "client/cli/terminal.h"
#include "common/base/digest.h"
#include "common/protocol/validation/parts.h"

#include <inttypes.h>

static const char *field_of(const struct invocation *invocation, const char *name)
{
    return json_string_value(json_member(invocation->job, name));
}

/* Whether the command would be useless without the batch's record. */
static bool needs_record(const struct invocation *invocation)
{
    return invocation->no_wait || invocation->resume;
}

static bool is_bad_label(const char *text)
{
    return text && (!*text || strlen(text) > MAX_LABEL_BYTES);
}

int submit_batch_prepare(struct invocation *invocation, struct error *error)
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
    invocation->label_is_made_up = true;
    return job_set(invocation->job, "batch", json_sprintf("batch-%s", token));
}

int submit_batch_begin(const struct invocation *invocation, sandq_client *client, struct error *error)
{
    enum sandq_batches mode = invocation->resume ? SANDQ_BATCHES_RESUME : SANDQ_BATCHES_NEW;
    return invocation->local ? 0 : connection_check(client, sandq_batches_begin(client, mode), error);
}

/* True if the command goes on without the batch's record. */
static bool does_without(const struct invocation *invocation, const sandq_client *client, int status)
{
    if (status != -ENOTSUP || needs_record(invocation))
        return false;
    say("%s; the jobs run, but cannot be resumed", sandq_error(client));
    return true;
}

int submit_batch_send(const struct invocation *invocation, sandq_client *client, struct slice job, void *tag,
                      struct error *error)
{
    __typeof__(sandq_submit) *send = invocation->no_wait ? sandq_send : sandq_submit;
    int status = send(client, invocation->queue, job.data, job.size, tag);
    if (does_without(invocation, client, status))
        status = send(client, invocation->queue, job.data, job.size, tag);
    return connection_check(client, status, error);
}

int submit_batch_end(const struct invocation *invocation, sandq_client *client, bool had_job,
                     struct error *error)
{
    const char *label = field_of(invocation, "batch");
    /* An input without jobs is a batch too, or a reader would be given the label's previous use. */
    if (label && !invocation->local && !had_job) {
        int status = sandq_batches_add(client, field_of(invocation, "tenant"), label);
        if (status < 0 && !does_without(invocation, client, status))
            return connection_check(client, status, error);
    }
    return connection_check(client, sandq_batches_end(client), error);
}

void submit_batch_summarize(const struct invocation *invocation, const sandq_client *client)
{
    uint64_t sent = sandq_batches_count(client, SANDQ_COUNT_SENT);
    uint64_t left_out = sandq_batches_count(client, SANDQ_COUNT_LEFT_OUT);
    const char *label = field_of(invocation, "batch");
    if (invocation->resume && !invocation->quiet)
        say("%" PRIu64 " had been sent before, and %" PRIu64 " were sent now",
            sandq_batches_count(client, SANDQ_COUNT_RESUMED), sent);
    if (left_out > 0)
        say("the input has changed: %" PRIu64
            " of the jobs that were sent before are not in it. They stay in the "
            "batch, and 'sandq results' prints their results too",
            left_out);
    if (invocation->no_wait && (!invocation->quiet || invocation->label_is_made_up))
        say("sent %" PRIu64 " job%s%s; for the results: sandq results --follow --batch %s%s%s", sent,
            sent == 1 ? "" : "s", invocation->label_is_made_up ? ", and labelled any that had no label" : "",
            label, field_of(invocation, "tenant") ? " --tenant " : "",
            field_of(invocation, "tenant") ? field_of(invocation, "tenant") : "");
}
