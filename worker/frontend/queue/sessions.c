#include "worker/frontend/queue/sessions.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/protocol/session_key.h"

/* For an answer that comes when the session may be gone. */
struct session_name {
    struct executor *executor;
    int64_t epoch;
    char key[SESSION_KEY_SIZE];
};

static void on_settled(void *context, bool delivered)
{
    AUTO_FREE struct session_name *name = context;
    executor_report_delivery(name->executor, name->key, name->epoch, delivered);
}

void queue_settle_on_delivery(struct queue_front *front, const struct job *job, int64_t epoch,
                              struct posting *posting)
{
    struct session_name *name = NEW(struct session_name);
    *name = (struct session_name){.executor = front->executor, .epoch = epoch};
    session_key_of(job, name->key);
    posting->settled = on_settled;
    posting->context = name;
}

void queue_on_session_opened(void *context, const char *key, int64_t epoch, const json_t *description)
{
    struct queue_front *front = context;
    if (store_is_joined(front->member.store))
        store_describe_session(front->member.store, key, epoch, description);
}

static void on_expiry_answered(void *context, enum store_answer answer)
{
    AUTO_FREE struct session_name *expiry = context;
    if (answer == STORE_YES) {
        log_debug("session %s has expired", expiry->key);
        executor_drop_session(expiry->executor, expiry->key, expiry->epoch, REFUSAL_SESSION_EXPIRED);
    }
}

/* Redis decides, since only it knows whether a job is on its way. */
void queue_on_session_due(void *context, const char *key, int64_t epoch)
{
    struct queue_front *front = context;
    if (!store_is_joined(front->member.store))
        return;
    struct session_name *expiry = NEW(struct session_name);
    *expiry = (struct session_name){.executor = front->executor, .epoch = epoch};
    snprintf(expiry->key, sizeof expiry->key, "%s", key);
    store_end_session(front->member.store, key, epoch, REFUSAL_SESSION_EXPIRED, on_expiry_answered, expiry);
}

/* While Redis is away, it learns of this from the stock. */
void queue_on_session_lost(void *context, const char *key, int64_t epoch)
{
    struct queue_front *front = context;
    if (store_has_sent_stock(front->member.store))
        store_end_session(front->member.store, key, epoch, REFUSAL_SESSION_LOST, NULL, NULL);
}

void queue_on_session_refused(void *context, const char *key, int64_t epoch)
{
    struct queue_front *front = context;
    executor_drop_session(front->executor, key, epoch, REFUSAL_NONE);
}
