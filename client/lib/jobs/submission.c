#include "client/lib/jobs/submission.h"

#include "client/lib/batches/batch_inbox.h"
#include "client/lib/batches/recording.h"
#include "client/lib/batches/resumption.h"
#include "client/lib/jobs/lost_jobs.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"

enum {
    MAX_PENDING = 65536, /* about 10 MB, and enough to fill a large cluster */
};

static int require_connected(sandq_client *client)
{
    return client->transport ? 0 : error_set(&client->error, ENOTCONN, "the client is not connected");
}

/* Checks only what a transport needs. The cluster checks the rest, since it may be of a later release. */
static json_t *parse_object(const sandq_client *client, struct slice text, struct problem *problem)
{
    if (text.size > (uint64_t)client->settings.max_record_bytes) {
        problem_job_too_large(problem, client->settings.max_record_bytes);
        return NULL;
    }
    struct error error;
    AUTO_JSON json_t *value = json_text_parse(text, &error);
    if (!value)
        problem_set(problem, PROBLEM_INVALID_JSON, NULL, "the job is not JSON: %s", error.message);
    else if (!json_is_object(value))
        problem_set(problem, PROBLEM_INVALID_JOB, NULL, "the job must be a JSON object");
    return problem->code == PROBLEM_NONE ? TAKE_PTR(value) : NULL;
}

/* Gives the pending job the position and the result of the job that an earlier client sent. Returns 1. */
static int adopt(sandq_client *client, struct pending_job *pending, const struct recorded_batch *batch,
                 struct indexed_job *entry)
{
    batch_record_started_at(batch->record, &pending->sent_wall_ms);
    pending->position =
        (struct job_position){client->recording->topics.of[entry->topic], entry->partition, entry->offset};
    if (pending->is_detached)
        return 1;
    AUTO_BUFFER struct buffer result = {0};
    int status = resumption_await(client->recording, entry, client->next_number, &result, &client->error);
    if (status == 0 && result.size > 0) {
        poll_set_wake(&client->poll_set);
        status = pending_job_answer(client, pending, &result);
    }
    return status < 0 ? status : 1;
}

/* Gives a recorded batch's job its sender's mark, or returns 1 if an earlier client has sent the job. */
static int join_batch(sandq_client *client, struct pending_job *pending, struct outgoing_job *job)
{
    struct batch_recording *recording = client->recording;
    struct error *error = &client->error;
    struct batch_name name;
    struct recorded_batch *batch;
    if (!is_recording(recording) || !batch_name_in(job->object, &name))
        return 0;
    int status = recording_batch(recording, name, &batch, error);
    if (status < 0)
        return status;
    bool wants_results = batch->index.count > 0 && !pending->is_detached;
    if (wants_results ? !batch->has_earlier_results : batch->was_unfinished && !batch->has_read_results)
        status = resumption_find_results(recording, batch, wants_results, error);

    struct indexed_job *entry;
    if (status == 0 && (status = job_index_match(&batch->index, job->text, &entry, error)) > 0)
        return adopt(client, pending, batch, entry);
    if (status < 0 || (status = recording_cover(recording, batch, job, error)) < 0)
        return status;
    job->sender_mark = batch->mark;
    job->batch_inbox = batch_inbox_of(batch->record);
    pending->batch = batch;
    recording->in_flight++;
    return 0;
}

static int send_or_reject(sandq_client *client, struct pending_job *pending, enum sandq_queue queue,
                          struct slice text)
{
    AUTO_PROBLEM struct problem problem = {0};
    AUTO_JSON json_t *object = parse_object(client, text, &problem);
    int status = 0;
    if (object) {
        pending->tenant = json_incref(json_member(object, "tenant"));
        struct outgoing_job job = {
            .number = client->next_number, .queue = queue, .text = text, .object = object};
        if (!pending->is_detached && (status = lost_jobs_keep_fields(pending, &job, &client->error)) < 0)
            return status;
        status = join_batch(client, pending, &job);
        job.is_alone = client->sent.count == 1 && (!client->recording || client->recording->batch_count == 0);
        if (status == 0)
            status = client->transport->send(client->transport, &job, &problem, &client->error);
        if (status < 0)
            return status;
    }
    if (problem.code != PROBLEM_NONE)
        return pending_job_reject(client, pending, text, &problem);
    client->next_number++;
    return status;
}

/* If `submitted` is NULL, the job is detached. */
static int submit(sandq_client *client, enum sandq_queue queue, struct slice text, void *user_data,
                  struct pending_job **submitted)
{
    int status = require_connected(client);
    if (status < 0)
        return status;
    if (!text.data || (unsigned)queue > SANDQ_QUEUE_CONTROL)
        return error_set(&client->error, EINVAL, text.data ? "there is no such queue" : "the job is NULL");

    struct pending_job *pending = calloc(1, sizeof *pending);
    if (!pending)
        return error_no_memory(&client->error);
    client->pending_count++;
    pending->user_data = user_data;
    pending->is_detached = !submitted;
    pending->sent_wall_ms = clock_wall_ms();
    snprintf(pending->number, sizeof pending->number, "%" PRIu64, client->next_number);

    /* The job enters the map first, because sending cannot be undone. */
    status = map_insert(&client->sent, &pending->in_sent, pending->number, pending)
                 ? send_or_reject(client, pending, queue, utf8_skip_byte_order_mark(text))
                 : error_no_memory(&client->error);
    if (status < 0)
        pending_job_leave_batch(client, pending, false);
    if (status < 0 || (status > 0 && !submitted))
        sandq_result_destroy(pending_job_finish(client, pending));
    else if (submitted)
        *submitted = pending;
    return status < 0 ? status : 0;
}

static int require_room(sandq_client *client, enum sandq_queue queue)
{
    /* A control operation may be what clears the backlog, so extra room is kept for control jobs. */
    size_t most = queue == SANDQ_QUEUE_CONTROL ? 2 * (size_t)MAX_PENDING : MAX_PENDING;
    return client->pending_count < most
               ? 0
               : error_set(&client->error, EAGAIN, "%zu jobs are pending already", client->pending_count);
}

int sandq_submit(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data)
{
    struct pending_job *pending;
    int status = require_room(client, queue);
    return status < 0 ? status : submit(client, queue, (struct slice){job, size}, user_data, &pending);
}

int sandq_send(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data)
{
    if (client->transport && !client->transport->follow)
        return error_set(&client->error, ENOTCONN, "a local worker's jobs end with the client: submit them");
    int status = require_room(client, queue);
    return status < 0 ? status : submit(client, queue, (struct slice){job, size}, user_data, NULL);
}

struct cancel_search {
    sandq_client *client;
    const void *user_data;
    bool found;
};

/* The cancel is not a pending job, so its own result is dropped. */
static int send_cancel(sandq_client *client, const struct pending_job *pending)
{
    const struct job_position *source = &pending->position;
    AUTO_JSON json_t *object =
        json_pack("{ss sO* s{ss si sI}}", "op", "cancel", "tenant", pending->tenant, "target_source", "topic",
                  source->topic, "partition", (int)source->partition, "offset", (json_int_t)source->offset);
    AUTO_BUFFER struct buffer text = {0};
    if (object)
        json_text_append(&text, object);
    if (!object || text.failed)
        return error_no_memory(&client->error);

    struct outgoing_job job = {.number = client->next_number,
                               .queue = SANDQ_QUEUE_CONTROL,
                               .text = buffer_slice(&text),
                               .object = object};
    AUTO_PROBLEM struct problem problem = {0};
    int status = client->transport->send(client->transport, &job, &problem, &client->error);
    if (status == 0 && problem.code == PROBLEM_NONE)
        client->next_number++;
    return status;
}

/* Other jobs may have the same id, so a cancel names its job's position, and waits until Kafka has the job.
 */
static int send_due_cancels(sandq_client *client)
{
    for (struct pending_job *pending; (pending = TAILQ_FIRST(&client->cancels)) && pending->position.topic;) {
        int status = send_cancel(client, pending);
        if (status < 0)
            return status == -EAGAIN ? 0 : status;
        pending_job_drop_cancel(client, pending);
    }
    return 0;
}

static void queue_cancel(void *object, void *context)
{
    struct pending_job *pending = object;
    struct cancel_search *search = context;
    if (pending->user_data != search->user_data)
        return;
    search->found = true;
    if (!TAKE_AND_LEAVE(pending->cancel_is_due, true))
        TAILQ_INSERT_TAIL(&search->client->cancels, pending, in_cancels);
}

int sandq_cancel(sandq_client *client, const void *user_data)
{
    struct cancel_search search = {client, user_data, false};
    map_each(&client->sent, queue_cancel, &search);
    if (!search.found)
        return error_set(&client->error, ENOENT, "no such job is waiting for its result");
    return send_due_cancels(client);
}

/* Returns 1 if the transport had a result, even a duplicate. */
static int take_incoming(sandq_client *client)
{
    struct incoming_result incoming = {0};
    int status = client->transport->receive(client->transport, &incoming, &client->error);
    AUTO_BUFFER struct buffer text = incoming.text;
    AUTO_PROBLEM struct problem refusal = incoming.refusal;
    if (status <= 0)
        return status;

    if (incoming.is_foreign && (status = resumption_offer(client->recording, buffer_slice(&text),
                                                          &incoming.number, &client->error)) <= 0)
        return status < 0 ? status : 1;
    struct pending_job *pending = pending_job_find(client, incoming.number);
    if (pending && refusal.code != PROBLEM_NONE)
        status = pending_job_reject(client, pending, buffer_slice(&text), &refusal);
    else if (pending && !pending->is_detached)
        status = pending_job_answer(client, pending, &text);
    return status < 0 ? status : 1;
}

static double deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : clock_monotonic_ms() + timeout_ms;
}

/* Takes in one result, or waits until there may be one. Returns 0 once the deadline has passed. */
static int advance(sandq_client *client, double deadline)
{
    /* The wake-up is cleared first, so that no later wake-up is lost. */
    poll_set_clear(&client->poll_set);
    size_t pending_before = client->pending_count;
    int status = take_incoming(client);
    if (client->recording)
        recording_write_first_job(client->recording);
    if (status >= 0 && send_due_cancels(client) < 0)
        status = -client->error.number;
    if (status != 0) {
        poll_set_wake(&client->poll_set); /* more results may follow */
        return status;
    }
    /* A detached job has ended, which may be what the caller waits for. */
    if (client->pending_count < pending_before)
        return 1;
    double left_ms = deadline - clock_monotonic_ms();
    if (deadline >= 0 && left_ms <= 0)
        return 0;
    poll_set_wait(&client->poll_set, deadline < 0 ? -1 : left_ms < 1 ? 1 : (int)left_ms);
    return 1;
}

int sandq_receive(sandq_client *client, int timeout_ms, sandq_result **result)
{
    int status = require_connected(client);
    if (status < 0)
        return status;
    double deadline = deadline_after(timeout_ms);
    while (TAILQ_EMPTY(&client->answered)) {
        status = advance(client, client->pending_count > 0 ? deadline : 0);
        if (status <= 0)
            return status;
    }
    *result = pending_job_finish(client, TAILQ_FIRST(&client->answered));
    return 1;
}

/* A wait may have cleared the wake-up for the results of other jobs. */
static int end_wait(sandq_client *client, int status)
{
    if (!TAILQ_EMPTY(&client->answered))
        poll_set_wake(&client->poll_set);
    return status;
}

int submission_send(sandq_client *client, enum sandq_queue queue, struct slice job, double deadline,
                    struct pending_job **pending)
{
    for (;;) {
        int status = submit(client, queue, job, NULL, pending);
        if (status != -EAGAIN)
            return end_wait(client, status < 0 ? status : 1);
        status = advance(client, deadline);
        if (status <= 0)
            return end_wait(client, status);
    }
}

int submission_await(sandq_client *client, const struct pending_job *pending, double deadline)
{
    int status = 1;
    while (status > 0 && !pending->result)
        status = advance(client, deadline);
    return end_wait(client, status);
}

int submission_flush_batches(sandq_client *client)
{
    const uint64_t *count = &client->recording->in_flight;
    /* advance() would go on waiting after the count falls, so the waiting is done here. */
    int status = 0;
    while (status >= 0 && *count > 0)
        if ((status = advance(client, 0)) == 0 && *count > 0)
            poll_set_wait(&client->poll_set, SANDQ_FOREVER);
    return end_wait(client, status < 0 ? status : 0);
}

int sandq_call(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, int timeout_ms,
               sandq_result **result)
{
    struct pending_job *pending = NULL;
    double deadline = deadline_after(timeout_ms);
    int status = submission_send(client, queue, (struct slice){job, size}, deadline, &pending);
    if (pending)
        status = submission_await(client, pending, deadline);
    sandq_result *own = pending ? pending_job_finish(client, pending) : NULL;
    if (!own)
        return status < 0 ? status : error_set(&client->error, ETIMEDOUT, "no result in %d ms", timeout_ms);
    *result = own;
    return 0;
}
