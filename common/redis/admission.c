/* Arguments and results are in the order of lua/lib/window.lua and the scripts that use it. */
#include "common/redis/admission.h"

#include "common/alloc/alloc.h"
#include "common/protocol/cancel.h"
#include "common/protocol/limits.h"
#include "common/protocol/sender.h"
#include "common/protocol/session_key.h"

#include <endian.h>
#include <inttypes.h>
#include <sys/param.h>

#define CLASS_CONCURRENT "aside" /* the stored spelling */

/* A job with no lane goes to no worker. */
static const char *lane_of(const struct job *job, enum topic topic)
{
    if (!job || job_has_trait(job, OP_ASKS_CLUSTER))
        return NULL;
    return job_has_trait(job, OP_CONTROL) ? "control" : topic == TOPIC_BULK ? "bulk" : "interactive";
}

/* What the job does if its session is missing. Unlike "create", "afresh" ignores an earlier end. */
static const char *if_absent_of(const struct job *job)
{
    if (job_has_trait(job, OP_ENDS_SESSION))
        return "succeed";
    return job_has_trait(job, OP_STARTS_AFRESH) ? "afresh" : job->may_create ? "create" : "refuse";
}

/*
 * How a job is ordered in its session. A "kill" cancels the jobs before it. A concurrent operation may run
 * while a "program" does. A "poll" is a concurrent operation that can wait for long, as a write does while
 * its process does not read.
 */
static const char *scheduling_class_of(const struct job *job, enum topic topic)
{
    if (job_has_trait(job, OP_KILLS))
        return "kill";
    if (job_is_poll(job) || (job->op->id == OP_ID_process_write && topic == TOPIC_CONTROL))
        return "poll";
    if (job_has_trait(job, OP_CONTROL))
        return CLASS_CONCURRENT;
    return job_has_trait(job, OP_RUNS_PROGRAM) ? "program" : NULL;
}

void partition_name_of(const struct settings *settings, const char *topic, int32_t index,
                       char name[PARTITION_NAME_SIZE])
{
    size_t size = strlen(settings->namespace);
    bool is_ours = strncmp(topic, settings->namespace, size) == 0 && topic[size] == '.';
    snprintf(name, PARTITION_NAME_SIZE, "%s:%d", is_ours ? topic + size + 1 : "", (int)index);
}

static void add_cancel(struct resp_array *cancels, const struct settings *settings, const struct job *job)
{
    AUTO_CANCEL struct cancel cancel;
    cancel_read(job, &cancel);
    alloc_require(!cancel.pattern.failed);
    char only_in[PARTITION_NAME_SIZE] = "";
    if (cancel.topic)
        partition_name_of(settings, cancel.topic, cancel.partition, only_in);
    resp_add(cancels, ARGS(ARG_NUMBER(job->source.offset), ARG_TEXT(cancel.pattern.data), ARG_TEXT(only_in)));
}

/* Returns NULL if the job names no memory limit. */
static char *needs_with_memory(const struct admission *admission)
{
    const json_t *limits = admission->job ? job_field(admission->job, "limits") : NULL;
    int64_t memory_mib = limits ? limits_from_json(limits).of[LIMIT_MEMORY_MIB] : LIMIT_UNSET;
    if (memory_mib == LIMIT_UNSET)
        return NULL;
    return alloc_printf("%s memory:%" PRId64, admission->needs ? admission->needs : "", memory_mib);
}

static void add_routing(struct resp_array *records, const struct admission *admission)
{
    const struct job *job = admission->job;
    char session[SESSION_KEY_SIZE], scope[SESSION_KEY_SIZE], tenant[ESCAPED_LABEL_SIZE] = "";
    bool in_session = job && job_is_in_session(job);
    if (in_session)
        session_key_of(job, session);
    if (job)
        label_escape(job_tenant(job), tenant);
    struct sender sender;
    sender_parse(admission->record->headers.correlation, &sender);
    AUTO_FREE char *needs = needs_with_memory(admission);

    const struct resp_arg absent = ARG_TEXT(NULL);
    resp_add(records,
             ARGS(ARG_TEXT(lane_of(job, admission->topic)), ARG_TEXT(needs ? needs : admission->needs),
                  in_session ? ARG_TEXT(session) : absent, in_session ? ARG_TEXT(if_absent_of(job)) : absent,
                  in_session ? ARG_TEXT(scheduling_class_of(job, admission->topic)) : absent,
                  admission->topic == TOPIC_CONTROL ? ARG_NUMBER(1) : absent,
                  job && job->deadline_ms != JOB_NO_DEADLINE ? ARG_NUMBER(job->deadline_ms) : absent,
                  job && !in_session ? ARG_NUMBER(job->max_attempts) : absent, ARG_TEXT(admission->tag),
                  in_session && scope_key_of(job, scope) ? ARG_TEXT(scope) : absent, ARG_TEXT(tenant),
                  ARG_BYTES(sender.text)));
}

/* Tells a re-created topic's record from the old one at its offset. Nobody gains by forcing a collision. */
static int64_t fingerprint_of(struct slice record)
{
    uint64_t hash = record.size;
    for (size_t at = 0; at < record.size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, record.data + at, MIN(sizeof word, record.size - at));
        hash = (hash ^ le64toh(word)) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 32;
    }
    return (int64_t)(hash >> 1);
}

void admission_batch_add(struct admission_batch *batch, const struct settings *settings,
                         const struct admission *admission)
{
    const struct job *job = admission->job;
    const struct source *source = &admission->record->source;
    AUTO_BUFFER struct buffer record = {0};
    stored_record_encode(admission->record, &record);
    int64_t size = (int64_t)(job ? record.size : admission->outcome.size);

    resp_add(&batch->records,
             ARGS(ARG_NUMBER(source->offset), ARG_NUMBER(source->timestamp),
                  ARG_NUMBER(fingerprint_of(buffer_slice(&record))), ARG_NUMBER(size),
                  job ? ARG_BYTES(buffer_slice(&record)) : ARG_TEXT(NULL), ARG_BYTES(admission->outcome),
                  ARG_TEXT(admission->may_have_run ? refusal_name(REFUSAL_MAY_HAVE_RUN) : NULL)));
    add_routing(&batch->records, admission);
    if (job && job->op->id == OP_ID_cancel)
        add_cancel(&batch->cancels, settings, job);
    batch->jobs++;
    batch->bytes += size;
}

void admission_batch_release(struct admission_batch *batch)
{
    resp_release(&batch->records);
    resp_release(&batch->cancels);
    resp_release(&batch->end_offsets);
    *batch = (struct admission_batch){0};
}

static void decode_window(const struct reply_handler *handler, const redisReply *result)
{
    const redisReply *state = reply_at(result, 5), *rows = reply_at(state, 5), *row;
    AUTO_FREE struct cancel_filter *filters = rows ? alloc_zeroed(reply_count(rows), sizeof *filters) : NULL;
    for (size_t i = 0; rows && (row = reply_at(rows, i)); i++)
        filters[i] = (struct cancel_filter){reply_text(row, 0), reply_number(row, 1), reply_number(row, 2)};
    struct partition_window window = {
        .jobs = reply_number(result, 0),
        .bytes = reply_number(result, 1),
        .lowest_unfinished = reply_number(result, 2),
        .side_jobs = reply_number(result, 3),
        .side_bytes = reply_number(result, 4),
        .filters = {reply_number(state, 0), reply_number(state, 1), reply_number(state, 2),
                    reply_number(state, 3), reply_number(state, 4)},
        .admitted_below = reply_number(result, 6),
    };
    ((redis_window_fn *)handler->callback)(handler->context, result ? &window : NULL, filters,
                                           reply_count(rows));
}

#define CURSOR_ARGS(cursor)                                                           \
    ARG_TEXT((cursor)->partition), ARG_NUMBER((cursor)->settings->window_jobs),       \
        ARG_NUMBER((cursor)->settings->window_bytes), ARG_NUMBER((cursor)->position), \
        ARG_NUMBER((cursor)->known_filter)

void redis_admit(struct redis_client *redis, const struct admission_cursor *cursor,
                 const struct resp_array *restored, const struct admission_batch *batch,
                 redis_window_fn *admitted, void *context)
{
    int64_t recovery_ms = cursor->after_loss ? cursor->settings->lease_ms : 0;
    redis_call(redis, SCRIPT_admit,
               ARGS(CURSOR_ARGS(cursor), ARG_NUMBER(recovery_ms), ARG_LIST(restored),
                    ARG_LIST(&batch->cancels), ARG_LIST(&batch->end_offsets), ARG_ALL(&batch->records)),
               HANDLER(decode_window, admitted, context));
}

void redis_admit_read_ahead(struct redis_client *redis, const struct admission_cursor *cursor,
                            const struct scanned_range *range, const struct admission_batch *batch,
                            redis_window_fn *admitted, void *context)
{
    redis_call(redis, SCRIPT_read_ahead,
               ARGS(CURSOR_ARGS(cursor), ARG_NUMBER(MAX_READ_AHEAD_JOBS), ARG_NUMBER(range->pass),
                    ARG_NUMBER(range->from), ARG_NUMBER(range->to), ARG_NUMBER(range->is_last),
                    ARG_ALL(&batch->records)),
               HANDLER(decode_window, admitted, context));
}
