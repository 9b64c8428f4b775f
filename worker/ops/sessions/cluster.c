/* session.list and cluster.status for a local worker. In a cluster, a dispatcher answers them. */
#include "common/protocol/cluster.h"
#include "common/protocol/required_key.h"
#include "common/protocol/session_key.h"
#include "worker/executor/executor.h"
#include "worker/executor/task.h"

enum {
    PROBE_RECHECK_MS = 20,
};

struct session_listing {
    struct session_page page;
    char tenant_prefix[SESSION_KEY_SIZE];
    const char *cursor;
};

static void list_session(void *object, void *context)
{
    const struct session *session = object;
    struct session_listing *listing = context;
    size_t prefix_size = strlen(listing->tenant_prefix);
    if (!listing->page.has_more && strncmp(session->key, listing->tenant_prefix, prefix_size) == 0 &&
        (!listing->cursor || strcmp(session->key + prefix_size, listing->cursor) > 0))
        session_page_add(&listing->page, session->key, session_describe(session, NULL));
}

static enum step_result step_list_sessions(struct task *task)
{
    struct session_listing listing = {
        .page = session_page_start(&task->job, (size_t)task->executor->settings->max_record_bytes),
        .cursor = job_string(&task->job, "cursor"),
    };
    session_key_of(&task->job, listing.tenant_prefix);
    executor_measure_cpu(task->executor);
    map_each(&task->executor->sessions, list_session, &listing);
    task->result.data = session_page_finish(&listing.page);
    return STEP_DONE;
}

static enum step_result step_report_status(struct task *task)
{
    if (!executor_probe_languages(task->executor))
        return task_retry_after(task, PROBE_RECHECK_MS);
    const struct settings *settings = task->executor->settings;
    task->result.data = cluster_status_data(json_pack("[o]", executor_describe(task->executor)),
                                            required_key_of(&settings->required_reuse_key, &task->job),
                                            (size_t)settings->max_record_bytes);
    return STEP_DONE;
}

step_fn *const session_list_handler[] = {step_list_sessions, NULL};
step_fn *const cluster_status_handler[] = {step_report_status, NULL};

/* Only a front end knows the jobs that wait, so the front end answers a cancel itself. */
step_fn *const cancel_handler[] = {NULL};
