/* Arguments and results are in the order of lua/admit.lua. */
#include "common/redis/admission.h"

#include "common/alloc/alloc.h"
#include "common/protocol/cancel.h"
#include "common/protocol/limits.h"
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
 * while a "program" does.
 */
static const char *scheduling_class_of(const struct job *job)
{
    if (job_has_trait(job, OP_KILLS))
        return "kill";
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

/* Returns NULL if the job names no memory limit. A job that has no sandbox needs no memory. */
static char *needs_with_memory(const struct admission *admission)
{
    const json_t *limits = admission->job ? job_field(admission->job, "limits") : NULL;
    int64_t memory_mib = limits ? limits_from_json(limits).of[LIMIT_MEMORY_MIB] : LIMIT_UNSET;
    if (admission->job && job_has_trait(admission->job, OP_NO_SANDBOX))
        memory_mib = 0;
    if (memory_mib == LIMIT_UNSET)
        return NULL;
    return alloc_printf("%s memory:%" PRId64, admission->needs ? admission->needs : "", memory_mib);
}

/* Encodes all that Redis needs to queue the job. Neighbouring jobs often have the same. */
static void add_routing(struct resp_array *routing, const struct admission *admission)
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
    resp_add(routing,
             ARGS(job ? absent : ARG_NUMBER(1),
                  ARG_TEXT(admission->may_have_run ? refusal_name(REFUSAL_MAY_HAVE_RUN) : NULL),
                  ARG_TEXT(lane_of(job, admission->topic)), ARG_TEXT(needs ? needs : admission->needs),
                  in_session ? ARG_TEXT(session) : absent, in_session ? ARG_TEXT(if_absent_of(job)) : absent,
                  in_session ? ARG_TEXT(scheduling_class_of(job)) : absent,
                  admission->topic == TOPIC_CONTROL ? ARG_NUMBER(1) : absent,
                  job && job->deadline_ms != JOB_NO_DEADLINE ? ARG_NUMBER(job->deadline_ms) : absent,
                  job && !in_session ? ARG_NUMBER(job->max_attempts) : absent,
                  in_session && scope_key_of(job, scope) ? ARG_TEXT(scope) : absent, ARG_TEXT(tenant),
                  ARG_TEXT(admission->flow), ARG_BYTES(sender.text)));
}

/* Nobody gains by forcing a collision. */
int64_t record_fingerprint(const struct stored_record *record)
{
    AUTO_BUFFER struct buffer bytes = {0};
    stored_record_encode(record, &bytes);
    uint64_t hash = bytes.size;
    for (size_t at = 0; at < bytes.size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes.data + at, MIN(sizeof word, bytes.size - at));
        hash = (hash ^ le64toh(word)) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 32;
    }
    return (int64_t)(hash >> 1);
}

int64_t admission_batch_add(struct admission_batch *batch, const struct settings *settings,
                            const struct admission *admission)
{
    struct resp_array routing = {0};
    add_routing(&routing, admission);
    if (slice_equal(buffer_slice(&routing.bytes), buffer_slice(&batch->last_routing.bytes)))
        resp_add(&batch->records, ARGS(ARG_NUMBER(false)));
    else
        resp_add(&batch->records, ARGS(ARG_NUMBER(true), ARG_ALL(&routing)));
    resp_release(&batch->last_routing);
    batch->last_routing = routing;

    const struct job *job = admission->job;
    AUTO_BUFFER struct buffer record = {0};
    if (job)
        stored_record_encode(admission->record, &record);
    struct slice payload = job ? buffer_slice(&record) : admission->outcome;
    resp_add(&batch->records, ARGS(ARG_NUMBER(admission->record->source.offset), ARG_NUMBER(payload.size),
                                   ARG_TEXT(admission->tag), ARG_BYTES(payload)));
    if (job && job->op->id == OP_ID_cancel)
        add_cancel(&batch->cancels, settings, job);
    batch->jobs++;
    batch->bytes += (int64_t)payload.size;
    return (int64_t)payload.size;
}

void admission_batch_note_sender(struct admission_batch *batch, struct slice correlation, int64_t offset)
{
    struct sender sender;
    if (!sender_parse(correlation, &sender) || sender.epoch == 0)
        return;
    struct batch_sender *noted = batch->senders, *end = noted + batch->sender_count;
    while (noted < end && !slice_is(sender.text, noted->text))
        noted++;
    if (noted == end) {
        snprintf(noted->text, sizeof noted->text, "%.*s", (int)sender.text.size, sender.text.data);
        noted->offset = offset;
        batch->sender_count++;
    }
    noted->offset = MIN(noted->offset, offset);
}

void admission_batch_save_range(struct admission_batch *batch, const struct saved_range *range)
{
    AUTO_FREE char *text =
        alloc_printf("%" PRId64 " %" PRId64 " %" PRId64, range->resume, range->last, range->unsure_below);
    resp_add(&batch->ranges, ARGS(ARG_TEXT(range->flow), ARG_TEXT(text)));
}

void admission_batch_delete_range(struct admission_batch *batch, const char *flow)
{
    resp_add(&batch->ranges, ARGS(ARG_TEXT(flow), ARG_TEXT(NULL)));
}

void admission_batch_await(struct admission_batch *batch, int64_t offset)
{
    resp_add(&batch->awaited, ARGS(ARG_NUMBER(offset)));
}

void admission_batch_release(struct admission_batch *batch)
{
    resp_release(&batch->records);
    resp_release(&batch->last_routing);
    resp_release(&batch->cancels);
    resp_release(&batch->ranges);
    resp_release(&batch->awaited);
    resp_release(&batch->end_offsets);
    *batch = (struct admission_batch){0};
}

/* Each line is a kind's letter, and the numbers of jobs. */
static struct job_change *decode_changes(const redisReply *lines, size_t *count)
{
    struct buffer changes = {0};
    for (size_t i = 0; i < reply_count(lines); i++) {
        const char *line = reply_text(lines, i);
        for (char *at = strchr(line, ' '); at && *at == ' ';) {
            struct job_change change = {strtoll(at + 1, &at, 10), (enum job_change_kind)line[0]};
            buffer_append(&changes, &change, sizeof change);
        }
    }
    alloc_require(!changes.failed);
    *count = changes.size / sizeof(struct job_change);
    return (struct job_change *)(void *)changes.data;
}

static struct cancel_filter *decode_filters(const redisReply *rows)
{
    struct cancel_filter *filters = alloc_zeroed(reply_count(rows), sizeof *filters);
    const redisReply *row;
    for (size_t i = 0; (row = reply_at(rows, i)); i++)
        filters[i] = (struct cancel_filter){reply_text(row, 0), reply_number(row, 1), reply_number(row, 2)};
    return filters;
}

static struct listed_job *decode_jobs(const redisReply *rows)
{
    struct listed_job *jobs = alloc_zeroed(reply_count(rows), sizeof *jobs);
    const redisReply *row;
    for (size_t i = 0; (row = reply_at(rows, i)); i++)
        jobs[i] = (struct listed_job){reply_text(row, 0), reply_number(row, 1), reply_number(row, 2),
                                      reply_number(row, 3), reply_number(row, 4)};
    return jobs;
}

static struct saved_range *decode_ranges(const redisReply *pairs)
{
    struct saved_range *ranges = alloc_zeroed(reply_count(pairs) / 2, sizeof *ranges);
    for (size_t i = 0; i < reply_count(pairs) / 2; i++) {
        char *at;
        ranges[i].flow = reply_text(pairs, 2 * i);
        ranges[i].resume = strtoll(reply_text(pairs, 2 * i + 1), &at, 10);
        ranges[i].last = strtoll(at, &at, 10);
        ranges[i].unsure_below = strtoll(at, &at, 10);
    }
    return ranges;
}

static void decode_report(const struct reply_handler *handler, const redisReply *result)
{
    const redisReply *filters = reply_at(result, 4), *listing = reply_at(result, 5);
    const redisReply *state = reply_at(result, 6), *pairs = reply_at(result, 7);
    size_t change_count;
    AUTO_FREE struct job_change *changes = decode_changes(reply_at(result, 3), &change_count);
    AUTO_FREE struct cancel_filter *new_filters = decode_filters(reply_at(filters, 5));
    AUTO_FREE struct listed_job *jobs = listing ? decode_jobs(listing) : NULL;
    AUTO_FREE struct saved_range *ranges = decode_ranges(pairs);
    struct partition_report report = {
        .is_taken_over = reply_count(result) == 0,
        .first_number = reply_number(result, 0),
        .job_count = reply_number(result, 1),
        .lowest_unfinished = reply_number(result, 2),
        .changes = changes,
        .change_count = change_count,
        .filters = {reply_number(filters, 0), reply_number(filters, 1), reply_number(filters, 2),
                    reply_number(filters, 3), reply_number(filters, 4)},
        .new_filters = new_filters,
        .new_filter_count = reply_count(reply_at(filters, 5)),
        .jobs = jobs,
        .state = {reply_number(state, 0), reply_number(state, 1), reply_number(state, 2),
                  reply_slice(state, 3).data ? reply_number(state, 3) : -1, reply_number(state, 4),
                  reply_number(state, 5), reply_number(state, 6)},
        .ranges = ranges,
        .range_count = reply_count(pairs) / 2,
    };
    ((redis_partition_fn *)handler->callback)(handler->context, result ? &report : NULL);
}

void redis_admit(struct redis_client *redis, const struct admission_request *request,
                 const struct admission_batch *batch, redis_partition_fn *admitted, void *context)
{
    AUTO_RESP struct resp_array state = {0};
    const struct partition_state *now = request->state;
    if (now)
        resp_add(&state, ARGS(ARG_NUMBER(now->scanned), ARG_NUMBER(now->admitted_below),
                              ARG_NUMBER(now->deferred_count), ARG_NUMBER(now->unsure_below),
                              ARG_NUMBER(now->newest_timestamp), ARG_NUMBER(now->first_offset),
                              ARG_NUMBER(now->first_fingerprint)));
    AUTO_RESP struct resp_array senders = {0};
    for (size_t i = 0; i < batch->sender_count; i++)
        resp_add(&senders, ARGS(ARG_TEXT(batch->senders[i].text), ARG_NUMBER(batch->senders[i].offset)));
    AUTO_RESP struct resp_array read_ahead = {0};
    const struct scanned_range *range = &batch->read_ahead;
    if (range->pass > 0)
        resp_add(&read_ahead, ARGS(ARG_NUMBER(range->pass), ARG_NUMBER(range->from), ARG_NUMBER(range->to),
                                   ARG_NUMBER(range->is_last)));

    redis_call(redis, SCRIPT_admit,
               ARGS(ARG_TEXT(request->partition), ARG_NUMBER(request->ownership),
                    ARG_NUMBER(request->takes_over), ARG_NUMBER(request->wants_jobs),
                    ARG_NUMBER(request->known_filter),
                    ARG_NUMBER(request->after_loss ? request->settings->lease_ms : 0),
                    ARG_NUMBER(batch->starts_new_topic), ARG_LIST(&state), ARG_LIST(&batch->ranges),
                    ARG_LIST(&senders), ARG_LIST(&batch->awaited), ARG_LIST(request->restored_filters),
                    ARG_LIST(&batch->cancels), ARG_LIST(&batch->end_offsets), ARG_LIST(&read_ahead),
                    ARG_NUMBER(batch->jobs), ARG_ALL(&batch->records)),
               HANDLER(decode_report, admitted, context));
}
