/*
 * Each job has a ticket from its submission until its result is received. The ticket waits in `sent` under
 * the job's number, and the first result to bear that number takes it out, so a duplicate finds nothing and
 * is dropped. A result that the caller has not asked for yet waits with its ticket in `answered`.
 */
#include "client/lib/batching.h"
#include "client/lib/cancel.h"
#include "client/lib/client.h"
#include "client/lib/lost_jobs.h"
#include "client/lib/rejection.h"
#include "client/lib/result.h"
#include "client/lib/resumption.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

#include <inttypes.h>

enum {
    MAX_PENDING = 65536, /* about 10 MB of tickets, and enough to fill a large cluster */
};

static int require_connected(sandq_client *client)
{
    return client->transport ? 0 : error_set(&client->error, ENOTCONN, "the client is not connected");
}

struct ticket *ticket_find(const sandq_client *client, uint64_t number)
{
    char key[NUMBER_TEXT_SIZE];
    snprintf(key, sizeof key, "%" PRIu64, number);
    return map_find(&client->sent, key);
}

sandq_result *ticket_redeem(sandq_client *client, struct ticket *ticket)
{
    sandq_result *result = ticket->result;
    if (result)
        TAILQ_REMOVE(&client->answered, ticket, in_answered);
    batching_settle(client, ticket, true);
    cancel_forget(client, ticket);
    map_remove(&client->sent, &ticket->in_sent);
    client->pending--;
    json_decref(ticket->tenant);
    free(ticket->outline);
    free(ticket);
    return result;
}

void ticket_drop_all(sandq_client *client)
{
    for (struct ticket *ticket = TAILQ_FIRST(&client->answered), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, in_answered);
        sandq_result_destroy(ticket_redeem(client, ticket));
    }
    while (client->sent.count > 0)
        sandq_result_destroy(ticket_redeem(client, map_any(&client->sent)));
}

void ticket_note_taken(sandq_client *client, struct ticket *ticket, struct whereabouts whereabouts)
{
    ticket->whereabouts = whereabouts;
    batching_settle(client, ticket, true);
    if (ticket->is_detached)
        sandq_result_destroy(ticket_redeem(client, ticket));
}

static int answer(sandq_client *client, struct ticket *ticket, struct buffer *text)
{
    int status = result_adopt(text, ticket->user_data, &ticket->result, &client->error);
    if (status < 0)
        return status;
    batching_settle(client, ticket, true);
    cancel_forget(client, ticket);
    map_remove(&client->sent, &ticket->in_sent);
    TAILQ_INSERT_TAIL(&client->answered, ticket, in_answered);
    return 0;
}

int ticket_reject(sandq_client *client, struct ticket *ticket, struct slice job,
                  const struct problem *problem)
{
    AUTO_BUFFER struct buffer text = {0};
    batching_settle(client, ticket, false);
    rejection_render(job, problem, client->rejections++, &text);
    doorbell_ring(&client->doorbell);
    return answer(client, ticket, &text);
}

/* Checks only what a transport needs. The rest is for the cluster to judge, which may be of a later release.
 */
static json_t *parse_object(const sandq_client *client, struct slice text, struct problem *problem)
{
    if (text.size > (uint64_t)client->settings.max_record_bytes) {
        rejection_too_large(problem, client->settings.max_record_bytes);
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

/* Returns 1 for a job that an earlier client has sent. */
static int send_unless_sent(sandq_client *client, struct ticket *ticket, struct outgoing *job,
                            struct problem *problem)
{
    AUTO_BUFFER struct buffer earlier_result = {0};
    int status = batching_admit(client, ticket, job, &earlier_result);
    if (status == 0)
        return client->transport->send(client->transport, job, problem, &client->error);
    if (status < 0 || earlier_result.size == 0)
        return status;
    doorbell_ring(&client->doorbell);
    return answer(client, ticket, &earlier_result) < 0 ? -client->error.number : 1;
}

static int send_or_reject(sandq_client *client, struct ticket *ticket, enum sandq_queue queue,
                          struct slice text)
{
    AUTO_PROBLEM struct problem problem = {0};
    AUTO_JSON json_t *object = parse_object(client, text, &problem);
    int status = 0;
    if (object) {
        ticket->tenant = json_incref(json_member(object, "tenant"));
        struct outgoing job = {.number = client->next_number, .queue = queue, .text = text, .object = object};
        if (!ticket->is_detached && (status = lost_jobs_keep_outline(ticket, &job, &client->error)) < 0)
            return status;
        if ((status = send_unless_sent(client, ticket, &job, &problem)) < 0)
            return status;
    }
    if (problem.code != PROBLEM_NONE)
        return ticket_reject(client, ticket, text, &problem);
    client->next_number++;
    return status;
}

/* With `issued` NULL, the ticket is detached. */
static int submit(sandq_client *client, enum sandq_queue queue, struct slice text, void *user_data,
                  struct ticket **issued)
{
    int status = require_connected(client);
    if (status < 0)
        return status;
    if (!text.data || (unsigned)queue > SANDQ_QUEUE_CONTROL)
        return error_set(&client->error, EINVAL, text.data ? "there is no such queue" : "the job is NULL");

    struct ticket *ticket = calloc(1, sizeof *ticket);
    if (!ticket)
        return error_no_memory(&client->error);
    client->pending++;
    ticket->user_data = user_data;
    ticket->is_detached = !issued;
    ticket->issued_wall_ms = clock_wall_ms();
    snprintf(ticket->number, sizeof ticket->number, "%" PRIu64, client->next_number);

    /* Filed first, because a job that was sent cannot be taken back. */
    status = map_insert(&client->sent, &ticket->in_sent, ticket->number, ticket)
                 ? send_or_reject(client, ticket, queue, utf8_skip_byte_order_mark(text))
                 : error_no_memory(&client->error);
    if (status < 0)
        batching_settle(client, ticket, false);
    if (status < 0 || (status > 0 && !issued))
        sandq_result_destroy(ticket_redeem(client, ticket));
    else if (issued)
        *issued = ticket;
    return status < 0 ? status : 0;
}

static int require_room(sandq_client *client, enum sandq_queue queue)
{
    /* A control operation may be just what clears the backlog, so some room is kept for those. */
    size_t most = queue == SANDQ_QUEUE_CONTROL ? 2 * (size_t)MAX_PENDING : MAX_PENDING;
    return client->pending < most
               ? 0
               : error_set(&client->error, EAGAIN, "%zu jobs are pending already", client->pending);
}

int sandq_submit(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data)
{
    struct ticket *ticket;
    int status = require_room(client, queue);
    return status < 0 ? status : submit(client, queue, (struct slice){job, size}, user_data, &ticket);
}

int sandq_send(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data)
{
    if (client->transport && !client->transport->follow)
        return error_set(&client->error, ENOTCONN, "a local worker's jobs end with the client: submit them");
    int status = require_room(client, queue);
    return status < 0 ? status : submit(client, queue, (struct slice){job, size}, user_data, NULL);
}

/* Returns 1 if the transport had a result, be it only a duplicate. */
static int take_arrival(sandq_client *client)
{
    struct arrival arrival = {0};
    int status = client->transport->receive(client->transport, &arrival, &client->error);
    AUTO_BUFFER struct buffer text = arrival.text;
    AUTO_PROBLEM struct problem refusal = arrival.refusal;
    if (status <= 0)
        return status;

    if (arrival.is_foreign && (status = resumption_offer(client->recording, buffer_slice(&text),
                                                         &arrival.number, &client->error)) <= 0)
        return status < 0 ? status : 1;
    struct ticket *ticket = ticket_find(client, arrival.number);
    if (ticket && refusal.code != PROBLEM_NONE)
        status = ticket_reject(client, ticket, buffer_slice(&text), &refusal);
    else if (ticket && !ticket->is_detached)
        status = answer(client, ticket, &text);
    return status < 0 ? status : 1;
}

/* A deadline on the monotonic clock; negative is none. */
static double deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : clock_monotonic_ms() + timeout_ms;
}

/* Takes in one result, or waits for a sign of one. Returns 0 once the deadline has passed with nothing. */
static int advance(sandq_client *client, double deadline)
{
    /* Silenced before the look, so that nothing that comes after it is missed. */
    doorbell_silence(&client->doorbell);
    size_t pending_before = client->pending;
    int status = take_arrival(client);
    if (client->recording)
        recording_write_first_job(client->recording);
    if (status >= 0 && cancel_send_due(client) < 0)
        status = -client->error.number;
    if (status != 0) {
        doorbell_ring(&client->doorbell); /* more may be behind it */
        return status;
    }
    if (client->pending <
        pending_before) /* a detached job was taken, which may be what the caller waits for */
        return 1;
    double left_ms = deadline - clock_monotonic_ms();
    if (deadline >= 0 && left_ms <= 0)
        return 0;
    doorbell_wait(&client->doorbell, deadline < 0 ? -1 : left_ms < 1 ? 1 : (int)left_ms);
    return 1;
}

int sandq_receive(sandq_client *client, int timeout_ms, sandq_result **result)
{
    int status = require_connected(client);
    if (status < 0)
        return status;
    double deadline = deadline_after(timeout_ms);
    while (TAILQ_EMPTY(&client->answered)) {
        status = advance(client, client->pending > 0 ? deadline : 0);
        if (status <= 0)
            return status;
    }
    *result = ticket_redeem(client, TAILQ_FIRST(&client->answered));
    return 1;
}

/* The wait may have silenced the doorbell over the results of other jobs. */
static int end_wait(sandq_client *client, int status)
{
    if (!TAILQ_EMPTY(&client->answered))
        doorbell_ring(&client->doorbell);
    return status;
}

int ticket_issue(sandq_client *client, enum sandq_queue queue, struct slice job, double deadline,
                 struct ticket **ticket)
{
    for (;;) {
        int status = submit(client, queue, job, NULL, ticket);
        if (status != -EAGAIN)
            return end_wait(client, status < 0 ? status : 1);
        status = advance(client, deadline);
        if (status <= 0)
            return end_wait(client, status);
    }
}

int ticket_await(sandq_client *client, const struct ticket *ticket, double deadline)
{
    int status = 1;
    while (status > 0 && !ticket->result)
        status = advance(client, deadline);
    return end_wait(client, status);
}

int ticket_await_zero(sandq_client *client, const uint64_t *count)
{
    /* A count may fall without anything for advance() to return with, so it is only asked to look. */
    int status = 0;
    while (status >= 0 && *count > 0)
        if ((status = advance(client, 0)) == 0 && *count > 0)
            doorbell_wait(&client->doorbell, SANDQ_FOREVER);
    return end_wait(client, status < 0 ? status : 0);
}

int sandq_call(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, int timeout_ms,
               sandq_result **result)
{
    struct ticket *ticket = NULL;
    double deadline = deadline_after(timeout_ms);
    int status = ticket_issue(client, queue, (struct slice){job, size}, deadline, &ticket);
    if (ticket)
        status = ticket_await(client, ticket, deadline);
    sandq_result *own = ticket ? ticket_redeem(client, ticket) : NULL;
    if (!own)
        return status < 0 ? status : error_set(&client->error, ETIMEDOUT, "no result in %d ms", timeout_ms);
    *result = own;
    return 0;
}
