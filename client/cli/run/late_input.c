/* One write is in flight at a time, and stdin stays unread until the program has started. */
#include "client/cli/run/late_input.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/piped_input.h"
#include "client/cli/terminal/message.h"
#include "common/base/clock.h"
#include "common/base/digest.h"

enum {
    ASK_AGAIN_MS = 200,
};

static int send_write(struct late_input *input, struct slice bytes, struct error *error)
{
    struct cli_request *request = input->request;
    AUTO_JSON json_t *job = REQUEST_JOB(request, "process.write", "tenant", "session");
    json_object_set(job, "process", json_member(request->invocation->job, "stdin_process"));
    job_set_bytes(job, "stdin", bytes);
    job_set(job, "close", json_boolean(input->is_closing));
    return request_submit(request, job, input, error);
}

/* The job's own result reports these failures, so the write's result need not. */
static bool says_that_no_program_runs(const sandq_result *answer)
{
    const char *code = sandq_result_error_code(answer);
    return !code || strcmp(code, "not_found") == 0 || strncmp(code, "session_", strlen("session_")) == 0;
}

static void take_answer(struct late_input *input, const sandq_result *answer)
{
    struct error error;
    bool is_done = outcome_check(answer, &error) == 0;
    if (!is_done && !says_that_no_program_runs(answer)) {
        input->failure = error;
        input->state = LATE_INPUT_ENDED;
        sandq_cancel(input->request->client, input->request);
    } else if (input->state == LATE_INPUT_SENDING && (!is_done || input->is_closing)) {
        input->state = LATE_INPUT_ENDED;
    } else {
        input->state = is_done && !piped_input_is_backed_up(answer) ? LATE_INPUT_OPEN : LATE_INPUT_WAITING;
        input->ask_at_ms = clock_monotonic_ms() + ASK_AGAIN_MS;
    }
}

static int send_what_is_there(struct late_input *input, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    input->is_closing = !piped_input_read_available(&input->request->invocation->settings, &bytes);
    if (bytes.size == 0 && !input->is_closing)
        return 0;
    input->state = LATE_INPUT_SENDING;
    return send_write(input, buffer_slice(&bytes), error);
}

/* Queues session.destroy behind the job, so that the session ends even if this process is killed. */
static int queue_session_end(struct late_input *input, struct error *error)
{
    AUTO_JSON json_t *job = REQUEST_JOB(input->request, "session.destroy", "tenant", "session");
    return request_submit(input->request, job, &input->destroys_session, error);
}

static int on_poll(void *context, const sandq_result *answer, struct error *error)
{
    struct late_input *input = context;
    if (TAKE_AND_LEAVE(input->destroys_session, false) && queue_session_end(input, error) < 0)
        return -error->number;
    if (answer && sandq_result_user_data(answer) == input)
        take_answer(input, answer);
    int status = 0;
    if (input->state == LATE_INPUT_OPEN) {
        status = send_what_is_there(input, error);
    } else if ((input->state == LATE_INPUT_SILENT && piped_input_is_ready()) ||
               (input->state == LATE_INPUT_WAITING && clock_monotonic_ms() >= input->ask_at_ms)) {
        input->state = LATE_INPUT_ASKING;
        status = send_write(input, slice_of(""), error);
    }
    input->request->wakes_for_stdin = input->state == LATE_INPUT_SILENT || input->state == LATE_INPUT_OPEN;
    return status;
}

int late_input_attach(struct late_input *input, struct cli_request *request, struct error *error)
{
    char name[TOKEN_TEXT_SIZE];
    if (token_generate(name, error) < 0)
        return -error->number;
    job_set(request->invocation->job, "stdin_process", json_string(name));
    input->request = request;
    request->on_poll = on_poll;
    request->poll_context = input;
    return 0;
}

bool late_input_finish(struct late_input *input)
{
    struct cli_request *request = input->request;
    if (!request)
        return true;
    request->on_poll = NULL;
    request->wakes_for_stdin = false;
    if (input->failure.number)
        say("cannot pass stdin on: %s", input->failure.message);
    else if (input->state != LATE_INPUT_ENDED &&
             slice_is(slice_of(sandq_result_status(request->answer)), "timeout"))
        say("stdin was still open, and the program may have waited for it (-n gives it none)");
    return !input->failure.number;
}
