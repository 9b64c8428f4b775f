#include "client/cli/run/live_output.h"

#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#define FNV_PRIME UINT64_C(0x100000001b3)

#define FOR_EACH_STREAM(stream, live)                                                                    \
    for (__auto_type(stream) = (live)->streams; (stream) < (live)->streams + LENGTH_OF((live)->streams); \
         (stream)++)

static struct output_checksum empty_checksum(const struct live_stream *stream)
{
    return (struct output_checksum){stream->result_room, 1};
}

/* Hashes those of the bytes that directly follow the checksum's end. */
static void extend_checksum(struct output_checksum *sum, uint64_t offset, struct slice bytes)
{
    for (; sum->end >= offset && sum->end < offset + bytes.size; sum->end++)
        sum->hash = (sum->hash ^ (unsigned char)bytes.data[sum->end - offset]) * FNV_PRIME;
}

void live_output_init(struct live_output *live, uint64_t limit, size_t max_record_bytes)
{
    *live = (struct live_output){
        .streams = {{.name = "stdout", .fd = STDOUT_FILENO}, {.name = "stderr", .fd = STDERR_FILENO}}};
    FOR_EACH_STREAM (stream, live) {
        stream->limit = limit;
        stream->result_room = max_record_bytes;
        stream->may_skip = isatty(stream->fd);
        stream->of_shown = stream->of_attempt = empty_checksum(stream);
    }
}

void live_output_release(struct live_output *live)
{
    FOR_EACH_STREAM (stream, live)
        buffer_release(&stream->start);
}

/*
 * The parent may have left the descriptor non-blocking. After a signal, neither a slow reader nor a long
 * backlog may hold up the cancel.
 */
static void write_out(struct live_stream *stream, struct slice bytes)
{
    struct pollfd room = {.fd = stream->fd, .events = POLLOUT};
    while (bytes.size > 0 && !stream->write_failure) {
        if (interrupt_signal() && (stream->shown > stream->result_room || poll(&room, 1, 0) == 0)) {
            stream->write_failure = EINTR;
            return;
        }
        ssize_t size =
            write(stream->fd, bytes.data, MIN(bytes.size, interrupt_signal() ? PIPE_BUF : SIZE_MAX));
        if (size >= 0)
            bytes = slice_skip(bytes, (size_t)size);
        else if (errno == EAGAIN)
            poll(&room, 1, -1);
        else if (errno != EINTR)
            stream->write_failure = errno;
    }
}

static void append(struct live_stream *stream, struct slice bytes)
{
    write_out(stream, bytes);
    buffer_append(&stream->start, bytes.data, MIN(bytes.size, stream->result_room - stream->start.size));
    alloc_require(!stream->start.failed);
    extend_checksum(&stream->of_shown, stream->shown, bytes);
    stream->shown += bytes.size;
}

/* The output from `offset` on came from an earlier attempt, so this restarts at the start of that line. */
static void go_back_to(struct live_stream *stream, size_t offset)
{
    const char *start = stream->start.data, *line_end = memrchr(start, '\n', offset);
    size_t line = line_end ? (size_t)(line_end + 1 - start) : 0;
    if (start[stream->start.size - 1] != '\n')
        write_out(stream, slice_of("\n"));
    say("the job was started again, and its %s differs from here on", stream->name);
    write_out(stream, (struct slice){start + line, offset - line});
    buffer_resize(&stream->start, offset);
    stream->shown = offset;
    stream->of_shown = empty_checksum(stream);
}

static void show(struct live_stream *stream, uint64_t offset, struct slice bytes)
{
    if (offset >= stream->limit || bytes.size == 0)
        return;
    bytes.size = MIN(bytes.size, stream->limit - offset);
    extend_checksum(&stream->of_attempt, offset, bytes);

    if (offset > stream->shown) {
        if (!stream->may_skip || stream->shown < stream->result_room)
            return;
        say("%" PRIu64 " bytes of %s were lost on the way", offset - stream->shown, stream->name);
        stream->has_skipped = true;
        stream->shown = offset;
    }
    for (size_t i = 0; i < bytes.size && offset + i < stream->start.size; i++)
        if (stream->start.data[offset + i] != bytes.data[i])
            go_back_to(stream, offset + i);
    uint64_t known = stream->shown - offset;
    if (known < bytes.size)
        append(stream, slice_skip(bytes, known));
}

static void follow_attempt(struct live_output *live, int attempt)
{
    if (TAKE_AND_LEAVE(live->attempt, attempt) == attempt)
        return;
    live->next_seq = 0;
    FOR_EACH_STREAM (stream, live)
        stream->of_attempt = empty_checksum(stream);
}

static int64_t seq_of(const sandq_event *event)
{
    struct slice text;
    text.data = sandq_event_json(event, &text.size);
    struct slice seq = json_text_member(text, "seq");
    return seq.data ? MIN(strtoll(seq.data, NULL, 10), INT64_MAX - 1) : 0;
}

void live_output_on_event(void *context, const sandq_event *event)
{
    struct live_output *live = context;
    /* An earlier attempt may run on, on a worker that has not yet noticed that it was given up. */
    if (strcmp(sandq_event_type(event), "output") != 0 || sandq_event_attempt(event) < live->attempt)
        return;
    follow_attempt(live, sandq_event_attempt(event));
    int64_t seq = seq_of(event);
    live->next_seq = MAX(live->next_seq, seq + 1);
    struct slice bytes;
    bytes.data = sandq_event_bytes(event, &bytes.size);
    FOR_EACH_STREAM (stream, live)
        if (slice_is(slice_of(sandq_event_stream(event)), stream->name))
            show(stream, sandq_event_offset(event), bytes);
}

void live_output_show_result(struct live_output *live, const sandq_result *answer, const json_t *result)
{
    follow_attempt(live, (int)json_int64(json_member(result, "attempt"), live->attempt));
    FOR_EACH_STREAM (stream, live) {
        struct slice bytes;
        bytes.data =
            (stream->fd == STDOUT_FILENO ? sandq_result_stdout : sandq_result_stderr)(answer, &bytes.size);
        show(stream, 0, bytes);
        /* A result with an error has no output, whatever was shown. */
        uint64_t kept = sandq_result_error_code(answer) ? stream->shown : bytes.size;
        AUTO_FREE char *name = alloc_printf("%s_bytes", stream->name);
        stream->total = (uint64_t)json_int64(json_member(result, name), (int64_t)kept);
    }
}

static uint64_t wanted(const struct live_stream *stream)
{
    return MIN(stream->total, stream->limit);
}

bool live_output_expects_more(const struct live_output *live, const json_t *result)
{
    if (live->next_seq >= json_int64(json_member(result, "events"), 0))
        return false;
    FOR_EACH_STREAM (stream, live)
        if (!stream->write_failure &&
            (stream->shown < wanted(stream) || stream->of_attempt.end < wanted(stream)))
            return true;
    return false;
}

static bool check_stream(const struct live_stream *stream)
{
    bool differs = stream->shown > stream->total || stream->of_shown.end != stream->of_attempt.end ||
                   stream->of_shown.hash != stream->of_attempt.hash;
    if (stream->write_failure) {
        say("cannot write all of the output: %s", strerror(stream->write_failure));
    } else if (stream->shown < wanted(stream)) {
        say("only the start of the %" PRIu64 " bytes of %s arrived: the rest passed the worker's "
            "--max-live-output-mib, or was lost on the way",
            stream->total, stream->name);
    } else if (differs) {
        say("the job was started again, and the %s that was printed is not all from its last start",
            stream->name);
    } else if (!stream->has_skipped) {
        if (stream->shown < stream->total)
            say("only the start of the %" PRIu64 " bytes of %s was kept (--output-bytes)", stream->total,
                stream->name);
        return true;
    }
    return false;
}

bool live_output_check(const struct live_output *live)
{
    bool is_whole = true;
    FOR_EACH_STREAM (stream, live)
        is_whole &= check_stream(stream);
    return is_whole;
}
