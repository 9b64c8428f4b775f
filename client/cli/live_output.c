#include "client/cli/live_output.h"

#include "client/cli/terminal.h"
#include "common/base/alloc.h"

#include <inttypes.h>
#include <sys/param.h>

void live_output_init(struct live_output *live, uint64_t limit, size_t max_record_bytes)
{
    *live = (struct live_output){.streams = {
                                     {"stdout", stdout, limit, max_record_bytes, isatty(STDOUT_FILENO)},
                                     {"stderr", stderr, limit, max_record_bytes, isatty(STDERR_FILENO)},
                                 }};
}

void live_output_release(struct live_output *live)
{
    for (size_t i = 0; i < LENGTH_OF(live->streams); i++)
        buffer_release(&live->streams[i].start);
}

static void append(struct live_stream *stream, struct slice bytes)
{
    fwrite(bytes.data, 1, bytes.size, stream->out);
    fflush(stream->out);
    buffer_append(&stream->start, bytes.data, MIN(bytes.size, stream->result_room - stream->start.size));
    alloc_require(!stream->start.failed);
    stream->shown += bytes.size;
}

/* What was shown from `offset` on came from an earlier attempt. Goes on from the start of that line. */
static void go_back_to(struct live_stream *stream, size_t offset)
{
    const char *start = stream->start.data, *line_end = memrchr(start, '\n', offset);
    size_t line = line_end ? (size_t)(line_end + 1 - start) : 0;
    if (start[stream->start.size - 1] != '\n')
        putc('\n', stream->out);
    say("the job was started again, and its %s differs from here on", stream->name);
    fwrite(start + line, 1, offset - line, stream->out);
    buffer_resize(&stream->start, offset);
    stream->shown = offset;
}

void live_stream_show(struct live_stream *stream, uint64_t offset, struct slice bytes)
{
    stream->heard = MAX(stream->heard, offset + bytes.size);
    if (offset >= stream->limit || bytes.size == 0)
        return;
    bytes.size = MIN(bytes.size, stream->limit - offset);

    if (offset > stream->shown) {
        if (!stream->may_skip || stream->shown < stream->result_room)
            return;
        say("%" PRIu64 " bytes of %s came too fast to be shown", offset - stream->shown, stream->name);
        stream->shown = offset;
    }
    for (size_t i = 0; i < bytes.size && offset + i < stream->start.size; i++)
        if (stream->start.data[offset + i] != bytes.data[i])
            go_back_to(stream, offset + i);
    uint64_t known = stream->shown - offset;
    if (known < bytes.size)
        append(stream, (struct slice){bytes.data + known, bytes.size - known});
}

void live_output_on_event(void *context, const sandq_event *event)
{
    struct live_output *live = context;
    /* An earlier attempt may run on, on a worker that has not yet noticed that it was given up. */
    if (strcmp(sandq_event_type(event), "output") != 0 || sandq_event_attempt(event) < live->attempt)
        return;
    live->attempt = sandq_event_attempt(event);
    live->events++;
    struct slice bytes;
    bytes.data = sandq_event_bytes(event, &bytes.size);
    for (size_t i = 0; i < LENGTH_OF(live->streams); i++)
        if (slice_is(slice_of(sandq_event_stream(event)), live->streams[i].name))
            live_stream_show(&live->streams[i], sandq_event_offset(event), bytes);
}

void live_output_show_result(struct live_output *live, const sandq_result *answer, const json_t *result)
{
    live->attempt = (int)json_int64(json_member(result, "attempt"), live->attempt);
    struct slice bytes;
    bytes.data = sandq_result_stdout(answer, &bytes.size);
    live_stream_show(&live->streams[0], 0, bytes);
    bytes.data = sandq_result_stderr(answer, &bytes.size);
    live_stream_show(&live->streams[1], 0, bytes);
}

/* 0 unless the result was cut. */
static uint64_t full_size(const struct live_stream *stream, const json_t *result)
{
    AUTO_FREE char *name = alloc_printf("%s_bytes", stream->name);
    return (uint64_t)json_int64(json_member(result, name), 0);
}

bool live_output_expects_more(const struct live_output *live, const json_t *result)
{
    if (json_int64(json_member(result, "events"), 0) == 0)
        return false;
    for (const struct live_stream *stream = live->streams; stream < live->streams + LENGTH_OF(live->streams);
         stream++)
        if (stream->heard < MIN(full_size(stream, result), stream->limit))
            return true;
    return false;
}

void live_output_explain_cuts(const struct live_output *live, const json_t *result)
{
    for (const struct live_stream *stream = live->streams; stream < live->streams + LENGTH_OF(live->streams);
         stream++)
        if (stream->shown < full_size(stream, result))
            say("only the start of the %" PRIu64 " bytes of %s was kept (%s)", full_size(stream, result),
                stream->name,
                stream->heard > stream->shown && stream->shown < stream->limit ? "the rest came too fast"
                                                                               : "--output-bytes");
}
