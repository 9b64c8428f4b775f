/* `sandq results` prints the results of a batch that another client sent. */
#include "client/cli/batch/commands.h"
#include "client/cli/batch/progress.h"
#include "client/cli/request/connection.h"
#include "client/cli/terminal/message.h"
#include "common/base/clock.h"

#include <inttypes.h>
#include <sys/param.h>

DEFINE_CLEANUP(sandq_batch *, sandq_batch_close)

enum {
    WAIT_MS = 100,
    HINT_MS = 5000,
};

/* Accepts an RFC 3339 time, or an age such as 2h. */
static bool parse_since(const char *text, int64_t *wall_ms)
{
    static const char units[] = "smhd";
    static const double unit_ms[] = {1e3, 60e3, 3600e3, 86400e3};
    char *end;
    double number = strtod(text, &end);
    const char *unit = end > text && end[0] && !end[1] ? strchr(units, *end) : NULL;
    if (unit && number >= 0 && number < 1e9)
        *wall_ms = clock_wall_ms() - (int64_t)(number * unit_ms[unit - units]);
    else if (!timestamp_parse(text, wall_ms))
        return false;
    *wall_ms = MAX(*wall_ms, 0);
    return true;
}

static int print_all(const struct cli_invocation *invocation, const sandq_client *client, sandq_batch *batch,
                     struct batch_progress *progress, struct error *error)
{
    bool may_hint = !invocation->quiet && invocation->follow;
    for (double heard_ms = clock_monotonic_ms(); !sandq_batch_ended(batch);) {
        AUTO_ANSWER sandq_result *result = NULL;
        int status = sandq_batch_next(batch, WAIT_MS, &result);
        if (status < 0)
            return connection_check(client, status, error);
        if (result) {
            struct slice text;
            text.data = sandq_result_json(result, &text.size);
            progress_count(progress, sandq_result_status(result), text);
            puts(text.data);
            heard_ms = clock_monotonic_ms();
        }
        if (invocation->follow && fflush(stdout) == EOF)
            return error_errno(error, "cannot write the results");

        int64_t size = sandq_batch_size(batch);
        if (may_hint && size < 0 && clock_monotonic_ms() - heard_ms >= HINT_MS) {
            progress_erase(progress);
            say("still waiting: the batch's size is not known. If its submit was killed, --resume finishes "
                "it");
            may_hint = false;
        }
        progress->jobs = size < 0 ? progress->results : (uint64_t)size;
        progress_draw(progress, size < 0 ? SHARE_UNKNOWN : 1);
    }
    /* If the batch ended because Kafka had deleted the rest, this call reports that. */
    AUTO_ANSWER sandq_result *none = NULL;
    return connection_check(client, sandq_batch_next(batch, 0, &none), error);
}

static void summarize(const sandq_batch *batch, struct batch_progress *progress, bool from_time)
{
    progress_summarize(progress);
    int64_t missing = sandq_batch_size(batch) - (int64_t)progress->results;
    if (missing > 0)
        say("%" PRId64 " more to come; --follow waits for them", missing);
    else if (sandq_batch_size(batch) < 0 && !from_time)
        say("more may come: the batch is still being sent, or its submit was killed and needs --resume");
}

int command_results(struct cli_invocation *invocation)
{
    const char *label = json_member_string(invocation->job, "batch");
    const char *tenant = json_member_string(invocation->job, "tenant");
    int64_t since_ms = -1;
    if (!label)
        return fail(EXIT_USAGE, "results needs --batch LABEL");
    if (invocation->since && !parse_since(invocation->since, &since_ms))
        return fail(EXIT_USAGE,
                    "--since: '%s' is neither an RFC 3339 time nor an age such as 90s, 15m, 2h or 7d",
                    invocation->since);

    struct error error;
    AUTO_CLIENT sandq_client *client = NULL;
    if (connection_prepare(invocation, &client, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    CLEANUP(sandq_batch_close_at) sandq_batch *batch = NULL;
    int status = sandq_batch_open(client, tenant, label, since_ms, invocation->follow, &batch);
    if (status < 0) {
        say("%s%s", sandq_error(client), status == -ENOENT ? "; --since TIME finds results without it" : "");
        return status == -ENOENT ? EXIT_REJECTED : status == -EINVAL ? EXIT_USAGE : EXIT_TROUBLE;
    }

    CLEANUP(progress_release) struct batch_progress progress;
    progress_init(&progress, !invocation->quiet, !invocation->quiet);
    status = print_all(invocation, client, batch, &progress, &error);
    progress_erase(&progress);
    if (status < 0)
        return fail_with(EXIT_TROUBLE, &error);
    if (!invocation->quiet)
        summarize(batch, &progress, invocation->since);
    return EXIT_SUCCESS;
}
