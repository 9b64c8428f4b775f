/*
 * The client: what both transports share.
 *
 * Each job has a ticket from its submission until its result is received. The ticket waits in `sent` under
 * the job's number, and the first result to bear that number takes it out, so a duplicate finds nothing and
 * is dropped. A result that the caller has not asked for yet waits with its ticket in `answered`.
 */
#include "client/lib/rejection.h"
#include "client/lib/result.h"
#include "client/lib/transport.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/utf8.h"
#include "common/config/table.h"
#include "common/protocol/json_text.h"

#include <inttypes.h>
#include <sys/queue.h>

enum {
    MAX_PENDING = 65536, /* about 10 MB of tickets, and enough to fill a large cluster */
    NUMBER_TEXT_SIZE = 21,
};

struct ticket {
    char number[NUMBER_TEXT_SIZE];
    struct map_entry in_sent;
    TAILQ_ENTRY(ticket) in_answered;
    void *user_data;
    sandq_result *result; /* set exactly while it is in `answered` */
};

struct sandq_client {
    struct settings settings;
    struct buffer worker_flags; /* for a local worker; each ends in a NUL */
    struct doorbell doorbell;
    struct transport *transport;
    uint64_t next_number;
    int64_t rejections;
    struct map sent;
    TAILQ_HEAD(, ticket) answered;
    size_t pending;
    struct error error;
};

const char *sandq_version(void)
{
    return SANDQ_VERSION;
}

sandq_client *sandq_client_new(void)
{
    sandq_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    TAILQ_INIT(&client->answered);
    int status = doorbell_open(&client->doorbell, &client->error);
    if (status < 0) {
        sandq_client_destroy(client);
        errno = -status;
        return NULL;
    }
    return client;
}

/* Ends a ticket, and gives up its result if it has one. */
static sandq_result *redeem(sandq_client *client, struct ticket *ticket)
{
    sandq_result *result = ticket->result;
    if (result)
        TAILQ_REMOVE(&client->answered, ticket, in_answered);
    map_remove(&client->sent, &ticket->in_sent);
    client->pending--;
    free(ticket);
    return result;
}

void sandq_client_destroy(sandq_client *client)
{
    if (!client)
        return;
    if (client->transport)
        client->transport->destroy(client->transport);
    for (struct ticket *ticket = TAILQ_FIRST(&client->answered), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, in_answered);
        sandq_result_destroy(redeem(client, ticket));
    }
    while (client->sent.count > 0)
        sandq_result_destroy(redeem(client, map_any(&client->sent)));
    doorbell_close(&client->doorbell);
    settings_release(&client->settings);
    buffer_release(&client->worker_flags);
    free(client);
}

static int require_unconnected(sandq_client *client)
{
    return client->transport ? error_set(&client->error, EISCONN, "the client is connected already") : 0;
}

static int require_connected(sandq_client *client)
{
    return client->transport ? 0 : error_set(&client->error, ENOTCONN, "the client is not connected");
}

static int set_for_worker(sandq_client *client, const struct setting *setting, const char *value)
{
    AUTO_SETTINGS struct settings trial = {0};
    int status = settings_set(&trial, PROGRAM_WORKER, setting->name, value, &client->error);
    if (status < 0)
        return status;
    buffer_printf(&client->worker_flags, "--%s=%s", setting->name, value);
    buffer_append(&client->worker_flags, "", 1);
    return client->worker_flags.failed ? error_no_memory(&client->error) : 0;
}

int sandq_set(sandq_client *client, const char *name, const char *value)
{
    if (!name || !value)
        return error_set(&client->error, EINVAL, "a setting needs a name and a value");
    int status = require_unconnected(client);
    if (status < 0)
        return status;
    const struct setting *setting = setting_find(name);
    if (setting && (setting->programs & (PROGRAM_WORKER | PROGRAM_CLIENT)) == PROGRAM_WORKER)
        return set_for_worker(client, setting, value);
    return settings_set(&client->settings, PROGRAM_CLIENT, name, value, &client->error);
}

static int prepare_to_connect(sandq_client *client)
{
    int status = require_unconnected(client);
    return status < 0 ? status : settings_complete(&client->settings, PROGRAM_CLIENT, &client->error);
}

int sandq_connect(sandq_client *client)
{
    int status = prepare_to_connect(client);
    if (status < 0)
        return status;
    if (client->worker_flags.size > 0)
        return error_set(&client->error, EINVAL, "%s is for a local worker only", client->worker_flags.data);
    return kafka_transport_new(&client->settings, &client->doorbell, &client->transport, &client->error);
}

int sandq_connect_local(sandq_client *client, const char *worker_path)
{
    int status = prepare_to_connect(client);
    if (status < 0)
        return status;
    return local_transport_new(&client->settings, &client->doorbell,
                               worker_path ? worker_path : "sandq-worker",
                               buffer_slice(&client->worker_flags), &client->transport, &client->error);
}

const char *sandq_error(const sandq_client *client)
{
    return client->error.message;
}

size_t sandq_pending(const sandq_client *client)
{
    return client->pending;
}

int sandq_fd(const sandq_client *client)
{
    return client->doorbell.poll_fd;
}

static int answer(sandq_client *client, struct ticket *ticket, struct buffer *text)
{
    int status = result_adopt(text, ticket->user_data, &ticket->result, &client->error);
    if (status < 0)
        return status;
    map_remove(&client->sent, &ticket->in_sent);
    TAILQ_INSERT_TAIL(&client->answered, ticket, in_answered);
    return 0;
}

static int reject(sandq_client *client, struct ticket *ticket, struct slice job,
                  const struct problem *problem)
{
    AUTO_BUFFER struct buffer text = {0};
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

static int send_or_reject(sandq_client *client, struct ticket *ticket, enum sandq_queue queue,
                          struct slice text)
{
    AUTO_PROBLEM struct problem problem = {0};
    AUTO_JSON json_t *object = parse_object(client, text, &problem);
    if (object) {
        struct outgoing job = {.number = client->next_number, .queue = queue, .text = text, .object = object};
        int status = client->transport->send(client->transport, &job, &problem, &client->error);
        if (status < 0)
            return status;
    }
    if (problem.code != PROBLEM_NONE)
        return reject(client, ticket, text, &problem);
    client->next_number++;
    return 0;
}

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
    snprintf(ticket->number, sizeof ticket->number, "%" PRIu64, client->next_number);

    /* Filed first, because a job that was sent cannot be taken back. */
    status = map_insert(&client->sent, &ticket->in_sent, ticket->number, ticket)
                 ? send_or_reject(client, ticket, queue, utf8_skip_byte_order_mark(text))
                 : error_no_memory(&client->error);
    if (status < 0) {
        sandq_result_destroy(redeem(client, ticket));
        return status;
    }
    *issued = ticket;
    return 0;
}

int sandq_submit(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, void *user_data)
{
    /* A control operation may be just what clears the backlog, so some room is kept for those. */
    size_t most = queue == SANDQ_QUEUE_CONTROL ? 2 * (size_t)MAX_PENDING : MAX_PENDING;
    if (client->pending >= most)
        return error_set(&client->error, EAGAIN, "%zu jobs are pending already", client->pending);
    struct ticket *ticket;
    return submit(client, queue, (struct slice){job, size}, user_data, &ticket);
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

    char number[NUMBER_TEXT_SIZE];
    snprintf(number, sizeof number, "%" PRIu64, arrival.number);
    struct ticket *ticket = map_find(&client->sent, number);
    if (ticket && refusal.code != PROBLEM_NONE)
        status = reject(client, ticket, buffer_slice(&text), &refusal);
    else if (ticket)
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
    int status = take_arrival(client);
    if (status != 0) {
        doorbell_ring(&client->doorbell); /* more may be behind it */
        return status;
    }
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
    double deadline = deadline_after(client->pending > 0 ? timeout_ms : 0);
    while (TAILQ_EMPTY(&client->answered)) {
        status = advance(client, deadline);
        if (status <= 0)
            return status;
    }
    *result = redeem(client, TAILQ_FIRST(&client->answered));
    return 1;
}

/* Advances until the job is sent and answered. Returns 1 if it was, and 0 if the deadline came first. */
static int submit_and_wait(sandq_client *client, enum sandq_queue queue, struct slice text, double deadline,
                           struct ticket **ticket)
{
    for (;;) {
        int status = *ticket ? 0 : submit(client, queue, text, NULL, ticket);
        if (status < 0 && status != -EAGAIN)
            return status;
        if (*ticket && (*ticket)->result)
            return 1;
        status = advance(client, deadline);
        if (status <= 0)
            return status;
    }
}

int sandq_call(sandq_client *client, enum sandq_queue queue, const char *job, size_t size, int timeout_ms,
               sandq_result **result)
{
    struct ticket *ticket = NULL;
    int status =
        submit_and_wait(client, queue, (struct slice){job, size}, deadline_after(timeout_ms), &ticket);
    sandq_result *own = ticket ? redeem(client, ticket) : NULL;
    /* The wait may have silenced the doorbell over the results of other jobs. */
    if (!TAILQ_EMPTY(&client->answered))
        doorbell_ring(&client->doorbell);
    if (!own)
        return status < 0 ? status : error_set(&client->error, ETIMEDOUT, "no result in %d ms", timeout_ms);
    *result = own;
    return 0;
}
