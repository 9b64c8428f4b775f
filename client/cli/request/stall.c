#include "client/cli/request/stall.h"

#include "client/cli/request/outcome.h"
#include "common/base/clock.h"

enum {
    FIRST_QUESTION_MS = 3000,
    NEXT_QUESTION_MS = 30000,
    ANSWER_MS = 5000,
};

struct stall stall_start(const struct cli_invocation *invocation)
{
    return (struct stall){
        .enabled = !invocation->local && !invocation->quiet,
        .ask_at_ms = clock_monotonic_ms() + FIRST_QUESTION_MS,
    };
}

void stall_restart(struct stall *stall)
{
    stall->ask_at_ms = clock_monotonic_ms() + FIRST_QUESTION_MS;
}

static const char *cause_in(const sandq_result *answer)
{
    AUTO_JSON json_t *data = outcome_data(answer);
    json_t *workers = json_member(data, "workers"), *worker;
    if (!json_is_array(workers))
        return NULL;
    size_t i;
    json_array_foreach (workers, i, worker)
        if (!json_is_false(json_member(json_member(worker, "runtime"), "healthy")))
            return NULL;
    return json_array_size(workers) == 0 ? "the cluster has no worker"
                                         : "no worker's runtime is healthy ('sandq status' says why)";
}

bool stall_observe(struct stall *stall, const sandq_result *result)
{
    bool own = sandq_result_user_data(result) == stall;
    stall->ask_at_ms = clock_monotonic_ms() + (own ? NEXT_QUESTION_MS : FIRST_QUESTION_MS);
    stall->cause = own ? cause_in(result) : NULL;
    if (own)
        stall->asked_at_ms = 0;
    return own;
}

const char *stall_check(struct stall *stall, sandq_client *client)
{
    static const char question[] = "{\"op\":\"cluster.status\"}";
    double now_ms = clock_monotonic_ms();
    if (stall->enabled && now_ms >= stall->ask_at_ms) {
        if (stall->asked_at_ms == 0 &&
            sandq_submit(client, SANDQ_QUEUE_CONTROL, question, sizeof question - 1, stall) == 0)
            stall->asked_at_ms = now_ms;
        if (stall->asked_at_ms > 0 && now_ms - stall->asked_at_ms >= ANSWER_MS)
            stall->cause = NO_DISPATCHER;
    }
    if (!stall->cause || stall->cause == stall->told)
        return NULL;
    stall->told = stall->cause;
    return stall->cause;
}
