/* endpoint.open and endpoint.close. */
#include "common/protocol/json_text.h"
#include "worker/endpoints/endpoints.h"
#include "worker/ops/steps.h"

static uint16_t port_of(const struct task *task)
{
    return (uint16_t)json_int64(job_field(&task->job, "port"), 0);
}

static enum step_result step_open_endpoint(struct task *task)
{
    struct problem *problem = &task->result.problem;
    json_t *url = endpoints_check_served(task->executor->endpoints, problem)
                      ? endpoint_open(task->session, port_of(task), problem)
                      : NULL;
    if (url)
        task->result.data = json_pack("{so s{} si}", "url", url, "headers", "port", port_of(task));
    return STEP_DONE;
}

static enum step_result step_close_endpoint(struct task *task)
{
    task->result.data = json_pack("{sb}", "closed", endpoint_close(task->session, port_of(task)));
    return STEP_DONE;
}

step_fn *const endpoint_open_handler[] = {step_hold_session, step_open_endpoint, NULL};
step_fn *const endpoint_close_handler[] = {step_hold_session, step_close_endpoint, NULL};
