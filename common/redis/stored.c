/*
 * Both formats are the byte '1' and a list of fields. A field is a 32-bit little-endian size, which is all
 * ones if the field is absent, and its bytes. A reader ignores fields past those that it knows.
 */
#include "common/redis/stored.h"

#include "common/alloc/alloc.h"
#include "common/protocol/validation/parse.h"

#include <endian.h>
#include <inttypes.h>

#define VERSION "1"
#define ABSENT UINT32_MAX

enum {
    POSITION_SIZE = 72,
};

static void encode(const struct slice *fields, size_t count, struct buffer *bytes)
{
    buffer_append_text(bytes, VERSION);
    for (size_t i = 0; i < count; i++) {
        uint32_t size = htole32(fields[i].data ? (uint32_t)fields[i].size : ABSENT);
        buffer_append(bytes, &size, sizeof size);
        buffer_append(bytes, fields[i].data, fields[i].size);
    }
    alloc_require(!bytes->failed);
}

static bool decode(struct slice bytes, struct slice *const *fields, size_t count)
{
    if (bytes.size == 0 || bytes.data[0] != VERSION[0])
        return false;
    size_t at = 1;
    for (size_t i = 0; i < count; i++) {
        uint32_t size;
        if (bytes.size - at < sizeof size)
            return false;
        memcpy(&size, bytes.data + at, sizeof size);
        size = le32toh(size);
        at += sizeof size;
        if (size != ABSENT && bytes.size - at < size)
            return false;
        *fields[i] = size == ABSENT ? (struct slice){0} : (struct slice){bytes.data + at, size};
        at += fields[i]->size;
    }
    return true;
}

void stored_record_encode(const struct stored_record *record, struct buffer *bytes)
{
    const struct source *source = &record->source;
    char position[POSITION_SIZE];
    snprintf(position, sizeof position, "%" PRId32 " %" PRId64 " %" PRId64, source->partition, source->offset,
             source->timestamp);
    const struct slice fields[] = {slice_of(source->topic), slice_of(position), record->headers.traceparent,
                                   record->headers.correlation, record->value};
    encode(fields, LENGTH_OF(fields), bytes);
}

bool stored_record_decode(struct slice bytes, struct stored_record *record)
{
    struct slice topic, position;
    struct slice *const fields[] = {&topic, &position, &record->headers.traceparent,
                                    &record->headers.correlation, &record->value};
    if (!decode(bytes, fields, LENGTH_OF(fields)) || !topic.data || !position.data)
        return false;

    struct source *source = &record->source;
    char text[POSITION_SIZE], *at;
    snprintf(source->topic, sizeof source->topic, "%.*s", (int)topic.size, topic.data);
    snprintf(text, sizeof text, "%.*s", (int)position.size, position.data);
    source->partition = (int32_t)strtol(text, &at, 10);
    source->offset = strtoll(at, &at, 10);
    source->timestamp = strtoll(at, &at, 10);
    return true;
}

bool stored_record_parse(struct slice bytes, struct stored_record *record, struct job *job,
                         struct problem *problem)
{
    bool decoded = stored_record_decode(bytes, record);
    if (!decoded)
        *record = (struct stored_record){0};

    /* The record's size was checked when it was admitted. */
    bool parsed = job_parse(record->value, &record->source, SIZE_MAX, job, problem);
    return decoded ? parsed
                   : problem_set(problem, PROBLEM_INTERNAL, NULL, "the job's record in Redis is unreadable");
}

void outcome_encode(const struct outcome *outcome, struct buffer *bytes)
{
    const struct slice fields[] = {outcome->reply_topic,
                                   outcome->key,
                                   outcome->id,
                                   outcome->batch,
                                   outcome->status,
                                   outcome->headers.traceparent,
                                   outcome->headers.correlation,
                                   outcome->value};
    encode(fields, LENGTH_OF(fields), bytes);
}

bool outcome_decode(struct slice bytes, struct outcome *outcome)
{
    struct slice *const fields[] = {&outcome->reply_topic,
                                    &outcome->key,
                                    &outcome->id,
                                    &outcome->batch,
                                    &outcome->status,
                                    &outcome->headers.traceparent,
                                    &outcome->headers.correlation,
                                    &outcome->value};
    return decode(bytes, fields, LENGTH_OF(fields));
}

void outcome_encode_result(const struct job *job, const struct result *result,
                           const struct echoed_headers *headers, size_t max_record_bytes,
                           struct buffer *bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    alloc_require(result_render(job, result, result_room(max_record_bytes), &text, &error) == 0);
    struct outcome outcome = {
        .reply_topic = slice_of(job->reply_to),
        .key = job->session.data ? job->session : job->id,
        .id = job->id,
        .batch = job->batch,
        .status = slice_of(result_status_name(result)),
        .headers = *headers,
        .value = buffer_slice(&text),
    };
    outcome_encode(&outcome, bytes);
}
