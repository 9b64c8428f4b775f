#include "client/cli/request/request.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/protocol/ops.h"

#include <poll.h>
#include <sys/param.h>

enum {
    EXIT_WAIT_MS = 5000, /* how long a command that is ending waits for the cluster */
};

static void forget_result(struct cli_request *request)
{
    sandq_result_destroy(TAKE_PTR(request->answer));
    json_decref(TAKE_PTR(request->result));
}

void request_release(struct cli_request *request)
{
    forget_result(request);
    /* The reader of the output should not wait while the client closes. */
    fflush(stdout);
    sandq_client_destroy(request->client);
}

/* An inbox has results behind the events before them, so a result is not late while events keep coming. */
static void note_event(void *context, const sandq_event *event)
{
    struct cli_request *request = context;
    request->on_event(request->event_context, event);
    request->last_event_ms = clock_monotonic_ms();
    stall_restart(&request->stall);
}

int request_connect(struct cli_request *request, struct error *error)
{
    if (request->client)
        return 0;
    int status = connection_open(request->invocation, request->on_event ? note_event : NULL, request,
                                 &request->client, error);
    request->stall = stall_start(request->invocation);
    return status;
}

json_t *request_new_job(const struct cli_request *request, const char *op, const char *const *fields)
{
    json_t *job = alloc_checked(json_pack("{ss}", "op", op));
    for (; *fields; fields++)
        if (json_member(request->invocation->job, *fields))
            job_set(job, *fields, json_incref(json_member(request->invocation->job, *fields)));
    return job;
}

static const struct op *op_of(const json_t *job)
{
    return op_find(json_member_string(job, "op"));
}

static enum sandq_queue queue_of(const json_t *job)
{
    return op_of(job)->traits & OP_CONTROL ? SANDQ_QUEUE_CONTROL : SANDQ_QUEUE_INTERACTIVE;
}

static struct buffer text_of(const struct cli_request *request, const json_t *job)
{
    struct buffer text = {0};
    json_text_append(&text, job);
    if (request->invocation->meta && job == request->invocation->job)
        job_splice(&text, "meta", slice_of(request->invocation->meta));
    alloc_require(!text.failed);
    return text;
}

int request_submit(struct cli_request *request, const json_t *job, void *tag, struct error *error)
{
    AUTO_BUFFER struct buffer text = text_of(request, job);
    if (sandq_pending(request->client) == 0)
        stall_restart(&request->stall);
    return connection_check(request->client,
                            sandq_submit(request->client, queue_of(job), text.data, text.size, tag), error);
}

int request_next(struct cli_request *request, sandq_result **result, struct error *error)
{
    AUTO_ANSWER sandq_result *next = NULL;
    int status = sandq_receive(request->client, 0, &next);
    if (status < 0)
        return connection_check(request->client, status, error);
    if (status > 0) {
        if (stall_observe(&request->stall, next))
            return 0;
        *result = TAKE_PTR(next);
        return 1;
    }
    const char *hint = stall_check(&request->stall, request->client);
    if (hint)
        say("still waiting: %s", hint);
    struct pollfd fds[] = {
        {.fd = sandq_fd(request->client), .events = POLLIN},
        {.fd = request->wakes_for_stdin ? STDIN_FILENO : -1, .events = POLLIN},
    };
    poll(fds, LENGTH_OF(fds), STALL_CHECK_MS);
    return 0;
}

/* There is no timeout: the job would stay queued anyway, so giving up would only hide its result. */
static int wait_for_result(struct cli_request *request, const json_t *job, struct error *error)
{
    int status = request_submit(request, job, request, error);
    for (double cancelled_ms = 0; status >= 0 && !request->answer;) {
        if (interrupt_signal() && cancelled_ms == 0) {
            cancelled_ms = clock_monotonic_ms();
            sandq_cancel(request->client, request);
        } else if (interrupt_signal() &&
                   clock_monotonic_ms() - MAX(cancelled_ms, request->last_event_ms) > EXIT_WAIT_MS) {
            return error_set(error, EINTR, "the cluster has not confirmed that the job is cancelled");
        }
        AUTO_ANSWER sandq_result *result = NULL;
        status = request_next(request, &result, error);
        if (result && sandq_result_user_data(result) == request)
            request->answer = TAKE_PTR(result);
        else if (status >= 0 && request->on_poll)
            status = request->on_poll(request->poll_context, result, error);
    }
    return status;
}

static int call(struct cli_request *request, const json_t *job, int timeout_ms)
{
    AUTO_BUFFER struct buffer text = text_of(request, job);
    return sandq_call(request->client, queue_of(job), text.data, text.size, timeout_ms, &request->answer);
}

/* A healthy dispatcher answers at once, so this wait has a timeout. */
static int ask_dispatcher(struct cli_request *request, const json_t *job, struct error *error)
{
    const struct settings *settings = &request->invocation->settings;
    int status = call(request, job, (int)settings->connect_timeout_ms);
    if (status != -ETIMEDOUT)
        return connection_check(request->client, status, error);
    return error_set(error, ETIMEDOUT, NO_DISPATCHER "; waited %g s in the namespace %s on Kafka at %s",
                     (double)settings->connect_timeout_ms / 1000, settings->namespace, settings->kafka);
}

static int parse_answer(struct cli_request *request, struct error *error)
{
    request->result = json_text_parse(slice_of(sandq_result_json(request->answer, NULL)), error);
    return request->result ? 0 : -error->number;
}

int request_exchange(struct cli_request *request, const json_t *job)
{
    struct error error;
    forget_result(request);
    if (request_connect(request, &error) < 0 ||
        (op_of(job)->traits & OP_ASKS_CLUSTER ? ask_dispatcher : wait_for_result)(request, job, &error) < 0 ||
        parse_answer(request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    return 0;
}

int request_report(struct cli_request *request, const json_t *job)
{
    int exit_code = request_exchange(request, job);
    if (exit_code != 0)
        return exit_code;
    if (request->invocation->json)
        puts(sandq_result_json(request->answer, NULL));
    else
        outcome_explain(request->answer, request->result);
    return outcome_exit_code(request->answer);
}

int request_op(struct cli_request *request, const char *op)
{
    job_set(request->invocation->job, "op", json_string(op));
    return request_report(request, request->invocation->job);
}

void request_clean_up(struct cli_request *request, const json_t *job)
{
    forget_result(request);
    call(request, job, EXIT_WAIT_MS);
}

void request_kill_session(struct cli_request *request)
{
    AUTO_JSON json_t *kill = REQUEST_JOB(request, "session.kill", "tenant", "session");
    request_clean_up(request, kill);
}

static int stop_if_interrupted(UNUSED void *context, UNUSED uint64_t bytes_done)
{
    return interrupt_signal();
}

int request_transfer(struct cli_request *request, transfer_function *transfer, const json_t *job, int fd,
                     struct error *error)
{
    forget_result(request);
    if (request_connect(request, error) < 0)
        return -error->number;
    AUTO_BUFFER struct buffer text = text_of(request, job);
    int status =
        transfer(request->client, text.data, text.size, fd, stop_if_interrupted, NULL, &request->answer);
    return status < 0 ? connection_check(request->client, status, error) : parse_answer(request, error);
}
