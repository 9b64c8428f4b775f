/* The order of the arguments, and of the answer, is that of lua/lib/intake.lua and the scripts that use it.
 */
#include "common/redis/admission.h"

#include "common/alloc/alloc.h"
#include "common/protocol/cancel.h"
#include "common/protocol/limits.h"
#include "common/protocol/sender.h"
#include "common/protocol/session_key.h"
#include "common/redis/store_call.h"

#include <endian.h>
#include <inttypes.h>
#include <sys/param.h>

/* A job with no lane goes to no worker. */
static const char *lane_of(const struct job *job, enum topic topic)
{
    if (!job || job_has_trait(job, OP_ASKS_CLUSTER))
        return NULL;
    return job_has_trait(job, OP_CONTROL) ? "control" : topic == TOPIC_BULK ? "bulk" : "interactive";
}

static const char *if_absent_of(const struct job *job)
{
    if (job_has_trait(job, OP_ENDS_SESSION))
        return "succeed";
    return job_has_trait(job, OP_STARTS_AFRESH) ? "afresh" : job->may_create ? "create" : "refuse";
}

static const char *manner_of(const struct job *job, enum topic topic)
{
    if (job_has_trait(job, OP_KILLS))
        return "kill";
    /* A write waits too, while its process does not read. */
    if (job_is_poll(job) || (job->op->id == OP_ID_process_write && topic == TOPIC_CONTROL))
        return "poll";
    return job_has_trait(job, OP_CONTROL) ? "aside" : job_has_trait(job, OP_RUNS_PROGRAM) ? "program" : NULL;
}

static void add_number_if(struct command *batch, bool present, int64_t number)
{
    if (present)
        command_add_number(batch, number);
    else
        command_add_text(batch, NULL);
}

void batch_release(struct batch *batch)
{
    command_release(&batch->records);
    command_release(&batch->cancels.items);
    command_release(&batch->ends.items);
    *batch = (struct batch){0};
}

void partition_name_of(const struct settings *settings, const char *topic, int32_t index,
                       char name[PARTITION_NAME_SIZE])
{
    size_t size = strlen(settings->namespace);
    bool is_ours = strncmp(topic, settings->namespace, size) == 0 && topic[size] == '.';
    snprintf(name, PARTITION_NAME_SIZE, "%s:%d", is_ours ? topic + size + 1 : "", (int)index);
}

static void add_cancel(struct batch *batch, const struct settings *settings, const struct job *job)
{
    AUTO_CANCEL struct cancel cancel;
    cancel_read(job, &cancel);
    alloc_require(!cancel.pattern.failed);
    char only_in[PARTITION_NAME_SIZE] = "";
    if (cancel.topic)
        partition_name_of(settings, cancel.topic, cancel.partition, only_in);
    command_add_number(&batch->cancels.items, job->source.offset);
    command_add(&batch->cancels.items, buffer_slice(&cancel.pattern));
    command_add_text(&batch->cancels.items, only_in);
    batch->cancels.count++;
}

/* The memory that a job names goes with its needs. */
static void add_needs(struct command *records, const struct admission *admission)
{
    const json_t *limits = admission->job ? job_field(admission->job, "limits") : NULL;
    int64_t memory_mib = limits ? limits_from_json(limits).of[LIMIT_MEMORY_MIB] : LIMIT_UNSET;
    if (memory_mib == LIMIT_UNSET) {
        command_add_text(records, admission->needs);
        return;
    }
    AUTO_FREE char *needs =
        alloc_printf("%s memory:%" PRId64, admission->needs ? admission->needs : "", memory_mib);
    command_add_text(records, needs);
}

static void add_routing(struct command *records, const struct admission *admission)
{
    const struct job *job = admission->job;
    char session[SESSION_KEY_SIZE], scope[SESSION_KEY_SIZE];
    bool in_session = job && job_is_in_session(job);
    if (in_session)
        session_key_of(job, session);

    command_add_text(records, lane_of(job, admission->topic));
    add_needs(records, admission);
    command_add_text(records, in_session ? session : NULL);
    command_add_text(records, in_session ? if_absent_of(job) : NULL);
    command_add_text(records, in_session ? manner_of(job, admission->topic) : NULL);
    add_number_if(records, admission->topic == TOPIC_CONTROL, 1);
    add_number_if(records, job && job->deadline_ms != JOB_NO_DEADLINE, job ? job->deadline_ms : 0);
    add_number_if(records, job && !in_session, job ? job->max_attempts : 0);
    command_add_text(records, admission->tag);
    command_add_text(records, in_session && scope_key_of(job, scope) ? scope : NULL);

    char tenant[ESCAPED_LABEL_SIZE] = "";
    if (job)
        label_escape(job_tenant(job), tenant);
    command_add_text(records, tenant);

    struct sender sender;
    sender_parse(admission->record->headers.correlation, &sender);
    command_add(records, sender.text);
}

/* Tells a re-created topic's record from the one that had its offset. Nobody gains by a collision. */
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

void batch_add(struct batch *batch, const struct settings *settings, const struct admission *admission)
{
    const struct job *job = admission->job;
    AUTO_BUFFER struct buffer record = {0};
    stored_record_encode(admission->record, &record);
    int64_t size = (int64_t)(job ? record.size : admission->outcome.size);

    struct command *records = &batch->records;
    command_add_number(records, admission->record->source.offset);
    command_add_number(records, admission->record->source.timestamp);
    command_add_number(records, fingerprint_of(buffer_slice(&record)));
    command_add_number(records, size);
    command_add(records, job ? buffer_slice(&record) : (struct slice){0});
    command_add(records, admission->outcome);
    command_add_text(records, admission->may_have_run ? refusal_name(REFUSAL_MAY_HAVE_RUN) : NULL);
    add_routing(records, admission);
    if (job && job->op->id == OP_ID_cancel)
        add_cancel(batch, settings, job);
    batch->jobs++;
    batch->bytes += size;
}

void limit_list_add(struct argument_list *list, const char *name, int64_t offset)
{
    command_add_text(&list->items, name);
    command_add_number(&list->items, offset);
    list->count++;
}

static void decode_window(const struct pending *pending, const redisReply *answer)
{
    const redisReply *vetoes = reply_at(answer, 5), *rows = reply_at(vetoes, 5);
    AUTO_FREE struct veto *news = rows ? alloc_zeroed(reply_count(rows), sizeof *news) : NULL;
    for (size_t i = 0; rows && i < reply_count(rows); i++) {
        const redisReply *row = reply_at(rows, i);
        news[i] = (struct veto){reply_text(reply_at(row, 0)), reply_number(reply_at(row, 1)),
                                reply_number(reply_at(row, 2))};
    }
    struct window window = {
        .jobs = reply_number(reply_at(answer, 0)),
        .bytes = reply_number(reply_at(answer, 1)),
        .lowest_unfinished = reply_number(reply_at(answer, 2)),
        .jobs_beside = reply_number(reply_at(answer, 3)),
        .bytes_beside = reply_number(reply_at(answer, 4)),
        .vetoes = {reply_number(reply_at(vetoes, 0)), reply_number(reply_at(vetoes, 1)),
                   reply_number(reply_at(vetoes, 2)), reply_number(reply_at(vetoes, 3)),
                   reply_number(reply_at(vetoes, 4))},
        .admitted_below = reply_number(reply_at(answer, 6)),
    };
    ((store_window_fn *)pending->callback)(pending->context, answer ? &window : NULL, news,
                                           reply_count(rows));
}

static void add_standing(struct command *arguments, const struct standing *standing)
{
    command_add_text(arguments, standing->partition);
    command_add_number(arguments, standing->settings->window_jobs);
    command_add_number(arguments, standing->settings->window_bytes);
    command_add_number(arguments, standing->position);
    command_add_number(arguments, standing->known_veto);
}

static void add_list(struct command *arguments, const struct argument_list *list)
{
    command_add_number(arguments, list->count);
    command_add_all(arguments, &list->items);
}

void store_admit(struct store *store, const struct standing *standing, const struct argument_list *restored,
                 const struct batch *batch, store_window_fn *admitted, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    add_standing(&arguments, standing);
    command_add_number(&arguments, standing->after_loss ? standing->settings->lease_ms : 0);
    add_list(&arguments, restored);
    add_list(&arguments, &batch->cancels);
    add_list(&arguments, &batch->ends);
    command_add_all(&arguments, &batch->records);
    store_call(store, SCRIPT_admit, &arguments, decode_window, PENDING(admitted, context));
}

void store_admit_scouted(struct store *store, const struct standing *standing, const struct stretch *stretch,
                         const struct batch *batch, store_window_fn *admitted, void *context)
{
    AUTO_COMMAND struct command arguments = {0};
    add_standing(&arguments, standing);
    command_add_number(&arguments, MAX_SCOUTED_JOBS);
    command_add_number(&arguments, stretch->pass);
    command_add_number(&arguments, stretch->from);
    command_add_number(&arguments, stretch->to);
    command_add_number(&arguments, stretch->is_last);
    command_add_all(&arguments, &batch->records);
    store_call(store, SCRIPT_scout, &arguments, decode_window, PENDING(admitted, context));
}
