#include "client/lib/jobs/pending_job.h"

#include "client/lib/batches/recording.h"
#include "client/lib/jobs/result.h"
#include "common/base/clock.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"

struct pending_job *pending_job_find(const sandq_client *client, uint64_t number)
{
    char key[NUMBER_TEXT_SIZE];
    snprintf(key, sizeof key, "%" PRIu64, number);
    return map_find(&client->sent, key);
}

void pending_job_leave_batch(sandq_client *client, struct pending_job *pending, bool taken)
{
    struct recorded_batch *batch = TAKE_PTR(pending->batch);
    if (!batch)
        return;
    batch->sent += taken;
    if (pending->position.topic)
        recording_note_taken(client->recording, batch, pending->position);
    client->recording->in_flight--;
}

void pending_job_drop_cancel(sandq_client *client, struct pending_job *pending)
{
    if (TAKE_AND_LEAVE(pending->cancel_is_due, false))
        TAILQ_REMOVE(&client->cancels, pending, in_cancels);
}

static void stop_waiting(sandq_client *client, struct pending_job *pending)
{
    pending_job_leave_batch(client, pending, true);
    pending_job_drop_cancel(client, pending);
    map_remove(&client->sent, &pending->in_sent);
}

sandq_result *pending_job_finish(sandq_client *client, struct pending_job *pending)
{
    sandq_result *result = pending->result;
    if (result)
        TAILQ_REMOVE(&client->answered, pending, in_answered);
    stop_waiting(client, pending);
    client->pending_count--;
    json_decref(pending->tenant);
    free(pending->echoed);
    free(pending);
    return result;
}

void pending_jobs_destroy(sandq_client *client)
{
    for (struct pending_job *pending = TAILQ_FIRST(&client->answered), *next; pending; pending = next) {
        next = TAILQ_NEXT(pending, in_answered);
        sandq_result_destroy(pending_job_finish(client, pending));
    }
    while (client->sent.count > 0)
        sandq_result_destroy(pending_job_finish(client, map_any(&client->sent)));
}

void pending_job_note_taken(sandq_client *client, struct pending_job *pending, struct job_position position)
{
    pending->position = position;
    pending_job_leave_batch(client, pending, true);
    if (pending->is_detached)
        sandq_result_destroy(pending_job_finish(client, pending));
}

int pending_job_answer(sandq_client *client, struct pending_job *pending, struct buffer *text)
{
    int status = result_adopt(text, pending->user_data, &pending->result, &client->error);
    if (status < 0)
        return status;
    stop_waiting(client, pending);
    TAILQ_INSERT_TAIL(&client->answered, pending, in_answered);
    return 0;
}

int pending_job_reject(sandq_client *client, struct pending_job *pending, struct slice job_text,
                       const struct problem *problem)
{
    pending_job_leave_batch(client, pending, false);
    /* With a size limit of 0, parsing gathers only the fields that a result echoes. */
    struct source source = {.topic = "client", .offset = client->rejections++, .timestamp = clock_wall_ms()};
    AUTO_JOB struct job job = {0};
    AUTO_PROBLEM struct problem ignored = {0};
    job_parse(job_text, &source, 0, &job, &ignored);

    AUTO_BUFFER struct buffer text = {0};
    if (result_render(&job, &(struct result){.problem = *problem}, SIZE_MAX, &text, &client->error) < 0)
        return error_no_memory(&client->error);
    poll_set_wake(&client->poll_set);
    return pending_job_answer(client, pending, &text);
}
