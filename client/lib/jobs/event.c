#include "client/lib/jobs/event.h"

#include "common/base/base64.h"
#include "common/json/text.h"

#include <limits.h>
#include <sys/param.h>

struct sandq_event {
    struct slice text;
    const json_t *object;
    struct slice bytes;
    void *user_data;
};

void event_deliver(struct slice text, void *user_data, sandq_event_function *function, void *context)
{
    struct error ignored;
    AUTO_JSON json_t *object = json_text_parse(text, &ignored);
    AUTO_BUFFER struct buffer terminated = {0}, binary = {0};
    buffer_append(&terminated, text.data, text.size);
    struct slice encoded = json_slice(json_member(object, "base64"));
    if (terminated.failed || (encoded.data && !base64_decode(&binary, encoded)))
        return;

    sandq_event event = {
        .text = buffer_slice(&terminated),
        .object = object,
        .bytes = encoded.data ? buffer_slice(&binary) : json_slice(json_member(object, "text")),
        .user_data = user_data,
    };
    if (sandq_event_type(&event))
        function(context, &event);
}

const char *sandq_event_json(const sandq_event *event, size_t *size)
{
    if (size)
        *size = event->text.size;
    return event->text.data;
}

const char *sandq_event_type(const sandq_event *event)
{
    return json_member_string(event->object, "type");
}

void *sandq_event_user_data(const sandq_event *event)
{
    return event->user_data;
}

const char *sandq_event_stream(const sandq_event *event)
{
    return json_member_string(event->object, "stream");
}

const char *sandq_event_bytes(const sandq_event *event, size_t *size)
{
    if (size)
        *size = event->bytes.size;
    return event->bytes.data ? event->bytes.data : "";
}

uint64_t sandq_event_offset(const sandq_event *event)
{
    int64_t offset = json_int64(json_member(event->object, "offset"), 0);
    return (uint64_t)MAX(offset, 0);
}

int sandq_event_attempt(const sandq_event *event)
{
    int64_t attempt = json_int64(json_member(event->object, "attempt"), 1);
    return attempt >= 1 && attempt <= INT_MAX ? (int)attempt : 1;
}
