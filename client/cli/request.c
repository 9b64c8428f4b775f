#include "client/cli/request.h"

#include "client/cli/exit_code.h"
#include "client/cli/job_fields.h"
#include "client/cli/outcome.h"
#include "client/cli/stall.h"
#include "client/cli/terminal.h"
#include "common/protocol/ops.h"

static void forget_result(struct request *request)
{
    sandq_result_destroy(TAKE_PTR(request->answer));
    json_decref(TAKE_PTR(request->result));
}

void request_release(struct request *request)
{
    forget_result(request);
    /* Closing takes a moment, which the reader of the output need not wait for. */
    fflush(stdout);
    sandq_client_destroy(request->client);
}

/* A job stays queued whatever the client does, so giving up on it would only hide its result. */
static int wait_as_long_as_it_takes(struct request *request, enum sandq_queue queue, struct slice job,
                                    struct error *error)
{
    sandq_client *client = request->client;
    int status = sandq_submit(client, queue, job.data, job.size, NULL);
    struct stall stall = stall_start(request->invocation);
    while (status >= 0 && !request->answer) {
        AUTO_ANSWER sandq_result *result = NULL;
        status = sandq_receive(client, STALL_CHECK_MS, &result);
        if (status > 0 && !sandq_result_user_data(result))
            request->answer = TAKE_PTR(result);
        else if (status > 0)
            stall_observe(&stall, result);
        const char *hint = status < 0 || request->answer ? NULL : stall_check(&stall, client);
        if (hint)
            say("still waiting: %s", hint);
    }
    return connection_check(client, status, error);
}

/* A question changes nothing, and a dispatcher that works answers it at once. */
static int ask_dispatcher(struct request *request, struct slice job, struct error *error)
{
    const struct settings *settings = &request->invocation->settings;
    int status = sandq_call(request->client, SANDQ_QUEUE_CONTROL, job.data, job.size,
                            (int)settings->connect_timeout_ms, &request->answer);
    if (status != -ETIMEDOUT)
        return connection_check(request->client, status, error);
    return error_set(error, ETIMEDOUT, NO_DISPATCHER "; waited %g s in the namespace %s on Kafka at %s",
                     (double)settings->connect_timeout_ms / 1000, settings->namespace, settings->kafka);
}

static int exchange(struct request *request, const struct op *op, struct error *error)
{
    const struct invocation *invocation = request->invocation;
    AUTO_BUFFER struct buffer job = {0};
    job_set(invocation->job, "op", json_string(op->name));
    json_text_append(&job, invocation->job);
    if (invocation->meta)
        job_splice(&job, "meta", slice_of(invocation->meta));
    if (job.failed)
        return error_no_memory(error);

    if (!request->client && connection_open(invocation, &request->client, error) < 0)
        return -error->number;
    enum sandq_queue queue = op->traits & OP_CONTROL ? SANDQ_QUEUE_CONTROL : SANDQ_QUEUE_INTERACTIVE;
    int status = op->traits & OP_ASKS_CLUSTER
                     ? ask_dispatcher(request, buffer_slice(&job), error)
                     : wait_as_long_as_it_takes(request, queue, buffer_slice(&job), error);
    if (status < 0)
        return status;
    request->result = json_text_parse(slice_of(sandq_result_json(request->answer, NULL)), error);
    return request->result ? 0 : -error->number;
}

int request_send(struct request *request, const char *op)
{
    struct error error;
    forget_result(request);
    if (exchange(request, op_find(op), &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    if (request->invocation->json)
        puts(sandq_result_json(request->answer, NULL));
    return 0;
}

int request_data(struct request *request, const char *op, json_t **data)
{
    int exit_code = request_send(request, op);
    if (exit_code != 0)
        return exit_code;
    if (!request->invocation->json)
        outcome_explain(request->answer, request->result);
    *data = json_member(request->result, "data");
    return outcome_exit_code(request->answer);
}
