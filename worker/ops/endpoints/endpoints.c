#include "worker/ops/endpoints/endpoints.h"

#include "worker/ops/steps/steps.h"

static void release_endpoints(void *set)
{
    endpoint_set_release(set);
}

struct endpoint_set *session_endpoints(struct session *session)
{
    static const struct part_kind kind = {sizeof(struct endpoint_set), release_endpoints};
    struct endpoint_set *set = parts_get(&session->parts, &kind);
    set->endpoints = session->executor->services.endpoints;
    set->sandbox = session->allocation->sandbox;
    return set;
}

static uint16_t port_of(const struct task *task)
{
    return (uint16_t)job_int64(&task->job, "port", 0);
}

static enum step_result step_open_endpoint(struct task *task)
{
    struct problem *problem = &task->result.problem;
    json_t *url = endpoints_check_served(task->executor->services.endpoints, problem)
                      ? endpoint_open(session_endpoints(task->session), port_of(task), problem)
                      : NULL;
    if (url)
        task->result.data = json_pack("{so s{} si}", "url", url, "headers", "port", port_of(task));
    return STEP_DONE;
}

static enum step_result step_close_endpoint(struct task *task)
{
    task->result.data =
        json_pack("{sb}", "closed", endpoint_close(session_endpoints(task->session), port_of(task)));
    return STEP_DONE;
}

step_fn *const endpoint_open_handler[] = {step_hold_session, step_open_endpoint, NULL};
step_fn *const endpoint_close_handler[] = {step_hold_session, step_close_endpoint, NULL};
