/*
 * A stream is cut twice: to `output_bytes` as it arrives, and to the room in the record when it is rendered.
 * Room is counted in rendered bytes, where a control character takes six, and bytes that are not UTF-8 bring
 * a base64 copy of all that is kept.
 */
#include "common/protocol/output.h"

#include "common/base/base64.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

#include <sys/param.h>

enum {
    NAMES_BYTES = 160, /* every member's name and punctuation, and the count */
    LONGEST_ESCAPE = 6,
};

void output_release(struct output *output)
{
    buffer_release(&output->head);
    buffer_release(&output->rest);
    output->total = 0;
}

void output_append(struct output *output, const void *data, size_t size)
{
    if (size == 0)
        return;
    size_t to_head = output->total < output->limit ? MIN(size, output->limit - output->total) : 0;
    size_t to_rest = MIN(size - to_head, OUTPUT_TAIL_BYTES);
    output->total += size;
    if (to_head > 0)
        buffer_append(&output->head, data, to_head);
    if (to_rest > 0)
        buffer_append(&output->rest, (const char *)data + size - to_rest, to_rest);
    if (output->rest.size > 2 * (size_t)OUTPUT_TAIL_BYTES)
        buffer_drop_front(&output->rest, output->rest.size - OUTPUT_TAIL_BYTES);
}

void output_skip(struct output *output, uint64_t size)
{
    output->total += size;
}

static struct output copy_up_to(const struct output *output, size_t limit)
{
    struct output copy = {.limit = limit};
    output_append(&copy, output->head.data, output->head.size);
    output_append(&copy, output->rest.data, output->rest.size);
    copy.total = output->total;
    return copy;
}

bool output_mentions(const struct output *output, const char *text)
{
    const struct slice parts[] = {buffer_slice(&output->head), buffer_slice(&output->rest)};
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        if (memmem(parts[i].data, parts[i].size, text, strlen(text)))
            return true;
    return false;
}

struct output output_copy(const struct output *output)
{
    return copy_up_to(output, output->limit);
}

void output_shorten(struct output *output, size_t limit)
{
    if (output->head.size <= limit)
        return;
    struct output shorter = copy_up_to(output, limit);
    output_release(output);
    *output = shorter;
}

static size_t escaped_size(unsigned char byte)
{
    if (byte == '"' || byte == '\\' || (byte != '\0' && strchr("\b\f\n\r\t", byte)))
        return 2;
    return byte < 0x20 ? LONGEST_ESCAPE : 1;
}

struct fit {
    size_t bytes;    /* of the stream */
    size_t rendered; /* what they take in the result */
    bool exact;      /* they are UTF-8 */
};

/* The longest start of `bytes` that renders within `room`. */
static struct fit fit_start(struct slice bytes, size_t room)
{
    struct fit fit = {.exact = true};
    for (size_t text_size = 0; fit.bytes < bytes.size;) {
        unsigned char first = (unsigned char)bytes.data[fit.bytes];
        bool is_valid = true;
        size_t size = first < 0x80 ? 1 : utf8_next(slice_skip(bytes, fit.bytes), &is_valid);
        text_size += !is_valid ? strlen(UTF8_REPLACEMENT) : first < 0x80 ? escaped_size(first) : size;

        struct fit longer = {fit.bytes + size, text_size, fit.exact && is_valid};
        if (!longer.exact)
            longer.rendered += base64_size(longer.bytes);
        if (longer.rendered > room)
            break;
        fit = longer;
    }
    return fit;
}

static bool passed_limit(const struct output *output)
{
    return output->total > output->head.size;
}

static struct slice kept_start(const struct output *output)
{
    struct slice head = buffer_slice(&output->head);
    return passed_limit(output) ? utf8_head(head, head.size) : head;
}

static size_t tail_rendered_size(const struct output *output)
{
    return LONGEST_ESCAPE * (size_t)MIN(output->total, OUTPUT_TAIL_BYTES);
}

static json_t *tail_to_json(const struct output *output, size_t most)
{
    size_t from_rest = MIN(output->rest.size, OUTPUT_TAIL_BYTES);
    size_t from_head = MIN(output->head.size, OUTPUT_TAIL_BYTES - from_rest);
    char bytes[OUTPUT_TAIL_BYTES];
    memcpy(bytes, buffer_slice(&output->head).data + output->head.size - from_head, from_head);
    memcpy(bytes + from_head, buffer_slice(&output->rest).data + output->rest.size - from_rest, from_rest);
    return json_from_bytes(utf8_tail((struct slice){bytes, from_head + from_rest}, most));
}

size_t output_rendered_size(const struct output *output)
{
    return NAMES_BYTES + fit_start(kept_start(output), SIZE_MAX).rendered +
           (passed_limit(output) ? tail_rendered_size(output) : 0);
}

static bool set_member(json_t *result, const char *name, const char *suffix, json_t *value)
{
    char key[64];
    snprintf(key, sizeof key, "%s%s", name, suffix);
    return json_object_set_new(result, key, value) == 0;
}

static bool render(const struct output *output, const char *name, size_t room, size_t tail_bytes,
                   json_t *result)
{
    struct slice start = kept_start(output);
    room -= MIN(room, NAMES_BYTES);
    struct fit fit = fit_start(start, room);
    bool truncated = fit.bytes < output->total;
    if (truncated)
        fit =
            fit_start(start, room - MIN(room, MIN(tail_rendered_size(output), LONGEST_ESCAPE * tail_bytes)));
    start.size = fit.bytes;

    if (output->head.failed || output->rest.failed || !set_member(result, name, "", json_from_bytes(start)))
        return false;
    if (!fit.exact && !set_member(result, name, "_base64", json_base64(start)))
        return false;
    return !truncated || (set_member(result, name, "_truncated", json_true()) &&
                          set_member(result, name, "_bytes", json_integer((json_int_t)output->total)) &&
                          set_member(result, name, "_tail", tail_to_json(output, tail_bytes)));
}

bool output_render(const struct output *output, const char *name, size_t room, json_t *result)
{
    return render(output, name, room, OUTPUT_TAIL_BYTES, result);
}

bool output_render_short(const struct output *output, const char *name, size_t room, json_t *result)
{
    size_t tail_bytes = (room - MIN(room, NAMES_BYTES)) / 2 / LONGEST_ESCAPE;
    bool has_all_room = room >= output_rendered_size(output);
    return render(output, name, room, has_all_room ? OUTPUT_TAIL_BYTES : MIN(tail_bytes, OUTPUT_TAIL_BYTES),
                  result);
}
