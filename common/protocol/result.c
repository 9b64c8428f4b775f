/*
 * A result is cut to fit its record. The fields that cannot be cut are measured first. Collected files get
 * what the output does not need, but at least a quarter, and the two streams share the rest evenly unless one
 * needs less. The streams of cases share their room in the same way. Where that is not enough, every case
 * loses the same details.
 */
#include "common/protocol/result.h"

#include "common/base/clock.h"
#include "common/json/text.h"

#include <math.h>
#include <sys/param.h>

enum {
    KEY_AND_HEADERS_BYTES = 4096,
    FILES_NAMES_BYTES = 64, /* "files":[], and files_truncated */
    OMITTED_BYTES = 24,     /* "omitted":"too_large", */
    CONTENT_NAME_BYTES = 24,
    FILES_LEAST_SHARE = 4,
    LATE_MEMBERS_BYTES = 1024, /* what a result may gain after its room was measured */
    COMPILE_NAME_BYTES = 16,
    COMPILE_SHARE = 3,      /* beside a program that ran; enough for both tails in the smallest record */
    OUTPUT_SHARE = 3,       /* of the result's own output and files, beside cases */
    CASES_NAMES_BYTES = 40, /* "cases":, and cases_truncated */
    LEAST_STREAM_BYTES = 192,
};

void result_release(struct result *result)
{
    if (result->compile)
        result_release(result->compile);
    free(result->compile);
    for (size_t i = 0; i < result->case_count; i++)
        result_release(&result->cases[i]);
    free(result->cases);
    problem_release(&result->problem);
    output_release(&result->out);
    output_release(&result->err);
    json_decref(result->files);
    json_decref(result->data);
    json_decref(result->extras);
    *result = (struct result){0};
}

void result_add_extra(struct result *result, const char *name, json_t *value)
{
    if (!result->extras)
        result->extras = json_object();
    json_object_set_new(result->extras, name, value);
}

const char *result_status_name(const struct result *result)
{
    static const char *const names[] = {
        [STATUS_OK] = "ok",
        [STATUS_FAILED] = "failed",
        [STATUS_COMPILE_ERROR] = "compile_error",
        [STATUS_TIMEOUT] = "timeout",
        [STATUS_OUT_OF_MEMORY] = "out_of_memory",
        [STATUS_CANCELLED] = "cancelled",
        [STATUS_EXPIRED] = "expired",
        [STATUS_REJECTED] = "rejected",
        [STATUS_ERROR] = "error",
        [STATUS_WRONG_ANSWER] = "wrong_answer",
        [STATUS_SKIPPED] = "skipped",
    };
    if (result->problem.code == PROBLEM_NONE)
        return names[result->status];
    return names[problem_is_rejection(&result->problem) ? STATUS_REJECTED : STATUS_ERROR];
}

size_t result_room(size_t max_record_bytes)
{
    return max_record_bytes - KEY_AND_HEADERS_BYTES;
}

/* An object that is being built. `failed` stays set after a failed allocation, so it is checked once. */
struct members {
    json_t *object;
    bool failed;
};

static void members_release(struct members *members)
{
    json_decref(members->object);
}

static void put(struct members *members, const char *name, json_t *value)
{
    members->failed |= json_object_set_new_nocheck(members->object, name, value) < 0;
}

static void put_text(struct members *members, const char *name, struct slice text)
{
    if (text.data)
        put(members, name, json_from_bytes(text));
}

static void put_ending(struct members *members, const struct result *result)
{
    bool exited = result->ran && result->exit_code >= 0;
    put(members, "exit_code", exited ? json_integer(result->exit_code) : json_null());
    put(members, "signal", result->ran && !exited ? json_integer(result->signal) : json_null());
    /* These reserve the streams' position among the members. */
    put(members, "stdout", json_string(""));
    put(members, "stderr", json_string(""));
    if (result->ran && result->limit_hit != LIMIT_NONE)
        put(members, "limit_hit", json_string(limit_name(result->limit_hit)));
    if (result->ran && result->limits_reached)
        put(members, "limits_reached", limit_names_to_json(result->limits_reached));
    if (result->ran)
        put(members, "usage", usage_to_json(&result->usage));
}

static void put_outcome(struct members *members, const struct job *job, const struct result *result)
{
    put(members, "op", job->op ? json_string(job->op->name) : json_null());
    put(members, "status", json_string(result_status_name(result)));
    if (result->problem.code != PROBLEM_NONE)
        put(members, "error", problem_to_json(&result->problem));
    if (job_has_trait(job, OP_RUNS_PROGRAM))
        put_ending(members, result);
    if (result->extras)
        members->failed |= json_object_update(members->object, result->extras) < 0;
    if (result->data)
        put(members, "data", json_incref(result->data));
    if (result->session_created)
        put(members, "session_created", json_true());
}

static double to_microseconds(double ms)
{
    return round(fmax(ms, 0) * 1e3) / 1e3;
}

static void put_circumstances(struct members *members, const struct job *job, const struct result *result)
{
    if (result->unenforced)
        put(members, "unenforced", limit_names_to_json(result->unenforced));
    put(members, "timing",
        json_pack("{sf sf so}", "queue_ms", to_microseconds(result->queue_ms), "setup_ms",
                  to_microseconds(result->setup_ms), "finished_at", timestamp_to_json(clock_wall_ms())));
    put(members, "worker", result->worker ? json_string(result->worker) : json_null());
    put(members, "attempt", json_integer(MAX(result->attempt, 1)));
    put(members, "source", source_to_json(&job->source));
    put_text(members, "session", job->session);
    put_text(members, "tenant", job->tenant);
    put_text(members, "batch", job->batch);
}

/* Lists as many files as fit, then gives their contents to those that fit. Returns the bytes used. */
static size_t put_files(struct members *members, const struct result *result, size_t room)
{
    json_t *listed = json_array();
    size_t used = FILES_NAMES_BYTES;
    for (size_t i = 0; i < json_array_size(result->files); i++) {
        AUTO_JSON json_t *entry = json_copy(json_array_get(result->files, i));
        json_object_del(entry, "content_base64");
        size_t size = json_text_size(entry) + OMITTED_BYTES;
        if (used + size > room)
            break;
        used += size;
        members->failed |= json_array_append(listed, entry) < 0;
    }
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *content = json_object_get(json_array_get(result->files, i), "content_base64");
        size_t size = json_string_length(content) + CONTENT_NAME_BYTES - OMITTED_BYTES;
        struct members entry = {.object = json_array_get(listed, i)};
        if (content && used + size <= room) {
            put(&entry, "content_base64", json_incref(content));
            used += size;
        } else if (!json_object_get(entry.object, "blob")) {
            put(&entry, "omitted", json_string("too_large"));
        }
        members->failed |= entry.failed;
    }
    if (result->files_truncated || json_array_size(listed) < json_array_size(result->files))
        put(members, "files_truncated", json_true());
    put(members, "files", listed);
    return used;
}

static size_t less(size_t amount, size_t taken)
{
    return amount - MIN(amount, taken);
}

/* The lesser of `most` and the room that the result's own two streams need. */
static size_t output_wants(const struct result *result, size_t most)
{
    size_t wants = output_rendered_size(&result->out) + output_rendered_size(&result->err);
    return MIN(wants, most);
}

static size_t files_share(const struct result *result, size_t room)
{
    return room - output_wants(result, room - room / FILES_LEAST_SHARE);
}

static void put_cuttable(struct members *members, const struct result *result, size_t room)
{
    size_t out_wants = output_rendered_size(&result->out), err_wants = output_rendered_size(&result->err);
    if (result->files)
        room = less(room, put_files(members, result, files_share(result, room)));
    size_t err_room = MIN(err_wants, MAX(less(room, out_wants), room / 2));
    members->failed |= !output_render(&result->out, "stdout", room - err_room, members->object) ||
                       !output_render(&result->err, "stderr", err_room, members->object);
}

/* Returns the bytes used. */
static size_t put_compile(struct members *members, const struct result *compile, size_t room)
{
    struct members own = {.object = json_object()};
    put(&own, "status", json_string(result_status_name(compile)));
    put(&own, "cached", json_boolean(compile->is_cached));
    put_ending(&own, compile);
    put_cuttable(&own, compile, less(room, json_text_size(own.object) + COMPILE_NAME_BYTES));
    size_t used = json_text_size(own.object) + COMPILE_NAME_BYTES;
    members->failed |= own.failed;
    put(members, "compile", own.object);
    return used;
}

/* How much is said of each case. A level includes all those after it. */
enum detail {
    DETAIL_OUTPUT,
    DETAIL_ENDING,
    DETAIL_NAME,
    DETAIL_STATUS,
};

/* The case's streams are left empty, for put_streams() to fill. */
static json_t *case_to_json(const struct result *one, json_t *name, enum detail detail)
{
    json_t *entry =
        json_pack("{sO* ss}", "name", detail <= DETAIL_NAME ? name : NULL, "status", result_status_name(one));
    if (!one->ran || detail > DETAIL_ENDING)
        return entry;
    struct members members = {.object = entry};
    put_ending(&members, one);
    if (detail > DETAIL_OUTPUT) {
        json_object_del(entry, "stdout");
        json_object_del(entry, "stderr");
    }
    if (members.failed ||
        (detail == DETAIL_OUTPUT && one->extras && json_object_update(entry, one->extras) < 0))
        json_decref(TAKE_PTR(entry));
    return entry;
}

static json_t *cases_to_json(const struct job *job, const struct result *result, enum detail detail)
{
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; i < result->case_count; i++) {
        json_t *name = json_member(json_array_get(job_field(job, "cases"), i), "name");
        if (json_array_append_new(list, case_to_json(&result->cases[i], name, detail)) < 0)
            return NULL;
    }
    return TAKE_PTR(list);
}

static size_t stream_count(const struct result *result)
{
    return 2 * result->case_count;
}

static struct output *stream_at(const struct result *result, size_t index)
{
    struct result *one = &result->cases[index / 2];
    return index % 2 ? &one->err : &one->out;
}

static size_t sum_up_to(const size_t *wants, size_t count, size_t share)
{
    size_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += MIN(wants[i], share);
    return sum;
}

static size_t fair_share(const size_t *wants, size_t count, size_t room)
{
    size_t fits = 0;
    for (size_t most = room; fits < most;) {
        size_t middle = most - (most - fits) / 2;
        if (sum_up_to(wants, count, middle) <= room)
            fits = middle;
        else
            most = middle - 1;
    }
    return fits;
}

/* Returns false if the streams do not fit. */
static bool put_streams(const struct result *result, size_t room, json_t *list)
{
    size_t count = stream_count(result);
    AUTO_BUFFER struct buffer sizes = {0};
    size_t *wants = (size_t *)buffer_reserve(&sizes, count * sizeof *wants);
    if (!wants)
        return false;
    for (size_t i = 0; i < count; i++)
        wants[i] = stream_at(result, i)->total > 0 ? output_rendered_size(stream_at(result, i)) : 0;
    size_t share = fair_share(wants, count, room);
    for (size_t i = 0; i < count; i++)
        if (wants[i] > 0 && (share < MIN(wants[i], LEAST_STREAM_BYTES) ||
                             !output_render_short(stream_at(result, i), i % 2 ? "stderr" : "stdout",
                                                  MIN(share, wants[i]), json_array_get(list, i / 2))))
            return false;
    return true;
}

/* The verdicts are kept even if they pass `room`. Returns the bytes used. */
static size_t put_cases(struct members *members, const struct job *job, const struct result *result,
                        size_t room)
{
    size_t for_output = room / OUTPUT_SHARE;
    room -= job_field(job, "collect") ? for_output : output_wants(result, for_output);
    for (enum detail detail = DETAIL_OUTPUT;; detail++) {
        AUTO_JSON json_t *list = cases_to_json(job, result, detail);
        if (!list) {
            members->failed = true;
            return 0;
        }
        size_t size = json_text_size(list) + CASES_NAMES_BYTES;
        if ((size > room && detail < DETAIL_STATUS) ||
            (detail == DETAIL_OUTPUT && !put_streams(result, room - size, list)))
            continue;
        put(members, "cases", json_incref(list));
        if (detail > DETAIL_OUTPUT)
            put(members, "cases_truncated", json_true());
        return json_text_size(list) + CASES_NAMES_BYTES;
    }
}

/* Halving the longest leaves more than half of the whole, which still fills a record. */
void result_shed_cases(struct result *result, size_t record_bytes)
{
    for (;;) {
        size_t held = 0, longest = 0;
        for (size_t i = 0; i < stream_count(result); i++) {
            held += stream_at(result, i)->head.size;
            longest = MAX(longest, stream_at(result, i)->head.size);
        }
        if (held <= 2 * record_bytes)
            return;
        for (size_t i = 0; i < stream_count(result); i++)
            output_shorten(stream_at(result, i), longest / 2);
    }
}

/* Puts all but the program's output and files. Returns the room that is left for those. */
static size_t put_first(struct members *members, const struct job *job, const struct result *result,
                        size_t room)
{
    put_outcome(members, job, result);
    put_circumstances(members, job, result);
    room = less(room, strlen("{\"v\":1,\"id\":") + job->id_json.size + json_text_size(members->object) +
                          sizeof ",\"meta\":" + job->meta_json.size);
    bool has_more = result->ran || result->cases;
    if (result->compile)
        room = less(room, put_compile(members, result->compile, has_more ? room / COMPILE_SHARE : room));
    return result->cases ? less(room, put_cases(members, job, result, room)) : room;
}

size_t result_data_room(const struct job *job, const struct result *result, size_t room)
{
    CLEANUP(members_release) struct members members = {.object = json_object()};
    return less(put_first(&members, job, result, room), LATE_MEMBERS_BYTES);
}

size_t result_files_room(const struct job *job, const struct result *result, size_t room)
{
    return less(files_share(result, result_data_room(job, result, room)), FILES_NAMES_BYTES);
}

int result_render(const struct job *job, const struct result *result, size_t room, struct buffer *text,
                  struct error *error)
{
    buffer_printf(text, "{\"v\":%d,\"id\":%s", PROTOCOL_VERSION, buffer_slice(&job->id_json).data);

    CLEANUP(members_release) struct members members = {.object = json_object()};
    room = put_first(&members, job, result, room);
    if (result->ran)
        put_cuttable(&members, result, room);

    /* The members follow the id, so their opening brace becomes a comma. */
    size_t brace = text->size;
    json_text_append(text, members.object);
    if (members.failed || text->failed || job->id_json.failed || job->meta_json.failed)
        return error_no_memory(error);
    text->data[brace] = ',';
    if (job->meta_json.size > 0) {
        buffer_resize(text, text->size - 1);
        buffer_printf(text, ",\"meta\":%s}", job->meta_json.data);
    }
    return text->failed ? error_no_memory(error) : 0;
}

void result_append_with_reply_error(struct buffer *text, struct slice rendered, const char *topic,
                                    const char *reason)
{
    char message[TOPIC_NAME_SIZE + 200];
    snprintf(message, sizeof message, "cannot write to %s: %s", topic, reason);
    AUTO_JSON json_t *value = json_from_bytes(slice_of(message));
    buffer_append(text, rendered.data, less(rendered.size, 1));
    buffer_append_text(text, ",\"reply_error\":");
    json_text_append(text, value);
    buffer_append_text(text, "}");
}

void result_append_undeliverable(struct buffer *text, struct slice rendered, const char *reason)
{
    static const char *const kept[] = {"v",      "id",      "op",         "usage",   "timing",
                                       "worker", "attempt", "source",     "session", "tenant",
                                       "batch",  "meta",    "reply_error"};
    buffer_append_text(text, "{");
    for (size_t i = 0; i < LENGTH_OF(kept); i++) {
        struct slice value = json_text_member(rendered, kept[i]);
        if (value.data)
            buffer_printf(text, "\"%s\":%.*s,", kept[i], (int)value.size, value.data);
    }
    AUTO_PROBLEM struct problem problem = {0};
    problem_set(&problem, PROBLEM_INTERNAL, NULL,
                "Kafka refused the result of %zu bytes (%s); raise the topic's max.message.bytes or lower "
                "--max-record-bytes",
                rendered.size, reason);
    problem_add_detail(&problem, "status", json_text_parse_member(rendered, "status"));
    AUTO_JSON json_t *error = problem_to_json(&problem);
    buffer_append_text(text, "\"status\":\"error\",\"error\":");
    json_text_append(text, error);
    buffer_append_text(text, "}");
}
