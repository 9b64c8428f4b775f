#include "common/protocol/validation/parse.h"

#include "common/base/clock.h"
#include "common/base/nearest.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "common/protocol/validation/job_shapes.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MAX_META_BYTES = 16384,
    MAX_ECHOED_TEXT_BYTES = 8 * MAX_META_BYTES, /* room for escapes and white space */
    MAX_INTEGER_ID_DIGITS = 1024,
    DEFAULT_MAX_ATTEMPTS = 3,
};

#define AS_DECLARATION(symbol, name, traits) extern const struct shape symbol##_shape;
EACH_OP(AS_DECLARATION)

#define AS_ROW(symbol, name, traits) &symbol##_shape,
static const struct shape *const job_shapes[OP_COUNT] = {EACH_OP(AS_ROW)};

static struct slice derive_field(struct job *job, const char *name, const char *purpose, struct slice seed)
{
    char text[DERIVED_NAME_SIZE];
    job_derive_name(purpose, seed, text);
    json_object_set_new(job->document, name, json_string(text));
    return job_slice(job, name);
}

static struct slice derive_from_source(struct job *job, const char *name)
{
    const struct source *source = &job->source;
    char seed[TOPIC_NAME_SIZE + 64];
    snprintf(seed, sizeof seed, "%s/%" PRId32 "/%" PRId64 "/%" PRId64, source->topic, source->partition,
             source->offset, source->timestamp);
    return derive_field(job, name, name, slice_of(seed));
}

static json_t *field_if_good(const struct job *job, const char *name, const struct shape *shape)
{
    AUTO_PROBLEM struct problem ignored = {0};
    json_t *value = job_field(job, name);
    return value && shape_check(shape, value, &ignored) ? value : NULL;
}

static bool check_given_id(const json_t *id, struct slice digits, struct problem *problem)
{
    if (digits.size > MAX_INTEGER_ID_DIGITS)
        return problem_set(problem, PROBLEM_INVALID_JOB, "id", "id has more than %d digits",
                           MAX_INTEGER_ID_DIGITS);
    const char *wrong = id ? id_shape.check(id) : NULL;
    return !wrong || problem_set(problem, PROBLEM_INVALID_JOB, "id", "id %s", wrong);
}

/* A job whose id is wrong gets the one that it would have had with none. */
static bool read_id(struct job *job, struct slice record, struct problem *problem)
{
    json_t *id = job_field(job, "id");
    struct slice digits = json_is_number(id) ? json_text_member(record, "id") : (struct slice){0};
    bool is_good = check_given_id(id, digits, problem);
    if (is_good && digits.data) {
        buffer_append(&job->id_json, digits.data, digits.size);
        job->id = buffer_slice(&job->id_json);
    } else {
        job->id = is_good && id ? json_slice(id) : derive_from_source(job, "id");
        json_text_append(&job->id_json, job_field(job, "id"));
    }
    return is_good;
}

static bool read_meta(struct job *job, struct slice record, struct problem *problem)
{
    json_t *meta = job_field(job, "meta");
    if (!meta)
        return true;
    json_text_append_compact(&job->meta_json, json_text_member(record, "meta"));

    /* The shorter form counts, so that a producer that escapes every accent may send as much as any other. */
    size_t size = job->meta_json.size;
    if (size > MAX_META_BYTES) {
        buffer_resize(&job->meta_json, 0);
        size = MIN(size, json_text_size(meta));
        if (size <= MAX_META_BYTES)
            json_text_append(&job->meta_json, meta);
    }
    return size <= MAX_META_BYTES || problem_set(problem, PROBLEM_INVALID_JOB, "meta",
                                                 "meta has %zu bytes; the most is %d", size, MAX_META_BYTES);
}

static const struct op *find_op(const struct job *job)
{
    json_t *name = job_field(job, "op");
    if (name)
        return slice_has_nul(json_slice(name)) ? NULL : op_find(json_string_value(name));
    if (job_field(job, "code"))
        return &op_table[OP_ID_run];
    return job_field(job, "command") || job_field(job, "argv") ? &op_table[OP_ID_exec] : NULL;
}

/* Reads what any result echoes, leaving out what is itself wrong. */
static bool read_echoed(struct job *job, struct slice record, struct problem *problem)
{
    job->op = find_op(job);
    job->batch = json_slice(field_if_good(job, "batch", &label_shape));
    job->tenant = json_slice(field_if_good(job, "tenant", &label_shape));
    job->session = json_slice(field_if_good(job, "session", &label_shape));
    job->reply_to = json_string_value(field_if_good(job, "reply_to", &topic_shape));
    bool meta_is_good = read_meta(job, record, problem);
    return read_id(job, record, problem) && meta_is_good;
}

/* A record that cannot be parsed whole may still say whose it is. */
static void read_broken_record(struct job *job, struct slice record)
{
    static const char *const names[] = {"id", "batch", "meta", "tenant", "session", "reply_to"};
    job->document = json_object();
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        struct slice text = json_text_member(record, names[i]);
        if (!text.data || text.size > MAX_ECHOED_TEXT_BYTES)
            continue;
        /* Parsing the value as a member holds it to the depth that it will have in the result. */
        AUTO_BUFFER struct buffer alone = {0};
        buffer_printf(&alone, "{\"%s\":", names[i]);
        buffer_append(&alone, text.data, text.size);
        buffer_append_text(&alone, "}");
        struct error ignored;
        AUTO_JSON json_t *member = json_text_parse(buffer_slice(&alone), &ignored);
        json_object_update(job->document, member);
    }
    AUTO_PROBLEM struct problem ignored = {0};
    read_echoed(job, record, &ignored);
}

static json_t *parse_object(struct slice record, size_t max_record_bytes, struct problem *problem)
{
    if (!record.data) {
        problem_set(problem, PROBLEM_INVALID_JSON, NULL, "the record has no value (it is a tombstone)");
        return NULL;
    }
    if (record.size > max_record_bytes) {
        problem_set(problem, PROBLEM_TOO_LARGE, NULL, "the job has %zu bytes; the most is %zu", record.size,
                    max_record_bytes);
        return NULL;
    }
    struct error error;
    AUTO_JSON json_t *document = json_text_parse(record, &error);
    if (!document)
        problem_set(problem, PROBLEM_INVALID_JSON, NULL, "the job is not JSON: %s", error.message);
    else if (!json_is_object(document))
        problem_set(problem, PROBLEM_INVALID_JOB, NULL, "the job must be a JSON object");
    return json_is_object(document) ? TAKE_PTR(document) : NULL;
}

/* This comes before every other check, since a later version's fields are not mistakes. */
static bool check_version(const struct job *job, struct problem *problem)
{
    json_t *version = job_field(job, "v");
    if (!shape_is_integer(version) || json_int64(version, 0) == PROTOCOL_VERSION)
        return true;
    return problem_set(problem, PROBLEM_UNSUPPORTED_VERSION, "v", "this release speaks version %d only",
                       PROTOCOL_VERSION);
}

static bool explain_missing_op(const struct job *job, struct problem *problem)
{
    const char *name = job_string(job, "op");
    if (!name)
        return shape_check(&undecided_shape, job->document, problem) &&
               problem_set(problem, PROBLEM_INVALID_JOB, "op", "the job needs op, code, command or argv");
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < OP_COUNT; i++)
        nearest_consider(&nearest, op_table[i].name);
    return problem_set(problem, PROBLEM_INVALID_JOB, "op", "'%.80s' is not a known op; the nearest is '%s'",
                       name, nearest.best);
}

static void read_common_fields(struct job *job)
{
    job->may_create = job_has_trait(job, OP_STARTS_AFRESH) ||
                      (job_has_trait(job, OP_CREATES_ON_USE) && !json_is_false(job_field(job, "create")));
    job->max_attempts = (int)job_int64(job, "max_attempts", DEFAULT_MAX_ATTEMPTS);
    job->limits = limits_from_json(job_field(job, "limits"));

    const char *deadline = job_string(job, "deadline");
    if (deadline && timestamp_parse(deadline, &job->deadline_ms) && job->deadline_ms <= JOB_NO_DEADLINE)
        job->deadline_ms = JOB_NO_DEADLINE + 1;

    if (job_has_trait(job, OP_STARTS_AFRESH) && !job->session.data) {
        struct slice reuse_key = job_slice(job, "reuse_key");
        job->session = reuse_key.data ? derive_field(job, "session", "reuse_key", reuse_key)
                                      : derive_from_source(job, "session");
    }
}

bool job_parse(struct slice record, const struct source *source, size_t max_record_bytes, struct job *job,
               struct problem *problem)
{
    record = utf8_skip_byte_order_mark(record);
    *job = (struct job){.source = *source, .document = parse_object(record, max_record_bytes, problem)};
    if (!job->document) {
        read_broken_record(job, record);
        return false;
    }
    bool echoed_is_good = read_echoed(job, record, problem);
    if (!check_version(job, problem) || !echoed_is_good)
        return false;
    if (!job->op)
        return explain_missing_op(job, problem);
    if (!shape_check(job_shapes[job->op->id], job->document, problem))
        return false;
    read_common_fields(job);
    if (job->op->id == OP_ID_cancel && json_is_number(job_field(job, "target")))
        json_text_append_compact(&job->target_json, json_text_member(record, "target"));
    return true;
}
