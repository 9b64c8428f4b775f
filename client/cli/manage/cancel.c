/* `sandq cancel` cancels jobs by their id or their batch. */
#include "client/cli/command_line/job_fields.h"
#include "client/cli/manage/commands.h"
#include "client/cli/request/request.h"
#include "client/cli/terminal/message.h"

#include <inttypes.h>

static void report(const json_t *counts)
{
    int64_t unread = json_int64(json_member(counts, "unread"), 0);
    AUTO_BUFFER struct buffer more = {0};
    if (unread > 0)
        buffer_printf(&more, ", and any that match among %" PRId64 " still in Kafka", unread);
    say("cancelled %" PRId64 " running and %" PRId64 " queued%s",
        json_int64(json_member(counts, "running"), 0), json_int64(json_member(counts, "queued"), 0),
        buffer_slice(&more).data);
}

int command_cancel(struct cli_invocation *invocation)
{
    if (invocation->operand_count == 0 && !json_member(invocation->job, "target_batch"))
        return fail(EXIT_USAGE, "cancel needs a job's id, or --batch LABEL");
    if (invocation->operand_count > 0) {
        struct error error;
        json_t *id = job_text(slice_of(invocation->operands[0]), &error);
        if (!id)
            return fail(EXIT_USAGE, "the id: %s", error.message);
        job_set(invocation->job, "target", id);
    }

    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    int exit_code = request_op(&request, "cancel");
    if (exit_code == 0 && !invocation->json && !invocation->quiet)
        report(request_data(&request));
    return exit_code;
}
