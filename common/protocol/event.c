#include "common/protocol/event.h"

#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

#include <inttypes.h>

/* Takes `value`, and leaves the member out if that is NULL. */
static void append_member(struct buffer *text, const char *name, json_t *value)
{
    if (!value)
        return;
    buffer_printf(text, ",\"%s\":", name);
    json_text_append(text, value);
    json_decref(value);
}

static void append_text(struct buffer *text, const char *name, struct slice value)
{
    append_member(text, name, value.data ? json_from_bytes(value) : NULL);
}

/* The type comes where a result has its id, so a reader of both can tell them apart by their start. */
static void begin(struct buffer *text, const char *type, struct slice origin)
{
    char now[TIMESTAMP_SIZE];
    timestamp_format(clock_wall_ms(), now);
    buffer_printf(text, "{\"v\":%d,\"type\":\"%s\",\"at\":\"%s\"", PROTOCOL_VERSION, type, now);
    buffer_append(text, origin.data, origin.size);
}

void event_describe_origin(struct buffer *origin, const struct job *job, int attempt, const char *worker,
                           const char *process)
{
    append_text(origin, "tenant", job_tenant(job));
    append_text(origin, "session", job->session);
    buffer_printf(origin, ",\"id\":%s", buffer_slice(&job->id_json).data);
    append_text(origin, "batch", job->batch);
    append_text(origin, "process", slice_of(process));
    append_member(origin, "source", source_to_json(&job->source));
    append_member(origin, "attempt", json_integer(attempt));
    append_text(origin, "worker", slice_of(worker));
}

void event_render_output(struct buffer *text, struct slice origin, int64_t seq,
                         const struct output_piece *piece)
{
    begin(text, "output", origin);
    buffer_printf(text, ",\"seq\":%" PRId64 ",\"stream\":\"%s\",\"offset\":%" PRIu64, seq,
                  piece->stream == EVENT_STDOUT ? "stdout" : "stderr", piece->offset);
    if (piece->dropped_before > 0)
        buffer_printf(text, ",\"dropped_bytes\":%" PRIu64, piece->dropped_before);
    append_text(text, "text", piece->bytes);
    if (!utf8_is_valid(piece->bytes))
        append_member(text, "base64", json_base64(piece->bytes));
    buffer_append_text(text, "}");
}

void event_render_exit(struct buffer *text, struct slice origin, int64_t seq, int exit_code, int signal)
{
    begin(text, "process.exited", origin);
    append_member(text, "seq", json_integer(seq));
    append_member(text, "exit_code", exit_code >= 0 ? json_integer(exit_code) : json_null());
    append_member(text, "signal", exit_code < 0 && signal > 0 ? json_integer(signal) : json_null());
    buffer_append_text(text, "}");
}

static const char *session_event_type(enum refusal end)
{
    switch (end) {
    case REFUSAL_NONE:
        return "session.created";
    case REFUSAL_SESSION_EXPIRED:
        return "session.expired";
    case REFUSAL_SESSION_CLOSED:
        return "session.destroyed";
    default:
        return "session.lost";
    }
}

void event_render_session(struct buffer *text, const json_t *description, enum refusal end)
{
    static const char *const copied[] = {"tenant", "session", "epoch", "worker"};
    begin(text, session_event_type(end), slice_of(""));
    for (size_t i = 0; i < LENGTH_OF(copied); i++)
        append_member(text, copied[i], json_incref(json_member(description, copied[i])));
    buffer_append_text(text, "}");
}
