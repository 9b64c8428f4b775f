#include "worker/ops/contexts/cell_text.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/digest.h"
#include "common/base/utf8.h"
#include "common/json/text.h"

#include <sys/param.h>

enum {
    VALUE_SHARE = 3,
    EXCEPTION_SHARE = 16,
    MAX_VALUE_BYTES = 512 << 10,
    MAX_EXCEPTION_BYTES = 64 << 10,
    MAX_TYPE_BYTES = 256,
    BYTES_PER_CHARACTER = 2, /* an estimate, by which the driver shortens a long traceback */
    QUOTES_BYTES = 2,
};

struct cell_room cell_room_of(size_t result_room, int64_t output_bytes)
{
    return (struct cell_room){
        .value = MIN(MIN(result_room / VALUE_SHARE, MAX_VALUE_BYTES), (size_t)output_bytes),
        .exception = MIN(result_room / EXCEPTION_SHARE, MAX_EXCEPTION_BYTES),
    };
}

#define ADD_WORD(text, ...) (buffer_printf(text, __VA_ARGS__), buffer_append(text, "", 1))

/* A word cannot hold a NUL, so the code is sent as one word for each part between its NULs. */
static void add_code(struct buffer *text, struct slice code)
{
    for (size_t at = 0; at <= code.size;) {
        size_t size = strnlen(code.data + at, code.size - at);
        ADD_WORD(text, "code=%.*s", (int)size, code.data + at);
        at += size + 1;
    }
}

void cell_request_append(struct buffer *text, const struct cell_request *request)
{
    ADD_WORD(text, "number=%u", request->number);
    ADD_WORD(text, "value_bytes=%zu", request->room.value);
    ADD_WORD(text, "exception_chars=%zu", request->room.exception / BYTES_PER_CHARACTER);
    ADD_WORD(text, "figures=%d", CELL_MAX_FIGURES);
    ADD_WORD(text, "figure_bytes=%d", CELL_MAX_FIGURE_BYTES);
    if (request->cwd && request->cwd[0] == '/')
        ADD_WORD(text, "cwd=%s", request->cwd);
    else if (request->cwd)
        ADD_WORD(text, "cwd=%s/%s", request->workdir, request->cwd);
    if (*request->new_path)
        ADD_WORD(text, "path=%s", request->new_path);
    for (size_t i = 0; i < json_array_size(request->args); i++)
        ADD_WORD(text, "arg=%s", json_string_value(json_array_get(request->args, i)));
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)request->env, name, value)
        if (json_is_string(value))
            ADD_WORD(text, "env=%s=%s", name, json_string_value(value));
    add_code(text, request->code);
    buffer_append(text, "", 1);
}

/* Once parsed, a long list of empty objects would take a hundred times its size. */
static bool has_few_values(struct slice line)
{
    size_t values = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < line.size; i++) {
        char byte = line.data[i];
        i += byte == '\\';
        is_in_string ^= byte == '"';
        values += !is_in_string && (byte == ',' || byte == '[' || byte == '{');
    }
    return values <= 2 * (size_t)CELL_MAX_FIGURES;
}

json_t *cell_reply_parse(struct slice line)
{
    struct error ignored;
    AUTO_JSON json_t *reply = has_few_values(line) ? json_text_parse(line, &ignored) : NULL;
    return json_is_object(reply) ? TAKE_PTR(reply) : NULL;
}

/* The start of a string, of at most `room` bytes once it is escaped. */
static json_t *start_of(const json_t *string, size_t room)
{
    struct slice text = json_is_string(string) ? json_slice(string) : slice_of("");
    for (size_t most = room;;) {
        struct slice head = utf8_head(text, most);
        json_t *start = alloc_checked(json_from_bytes(head));
        size_t size = json_text_size(start) - QUOTES_BYTES;
        if (size <= room)
            return start;
        json_decref(start);
        most = head.size * room / size;
    }
}

void cell_reply_add_texts(const json_t *reply, struct cell_room room, struct result *result)
{
    const json_t *whole = json_member(reply, "value"), *exception = json_member(reply, "exception");
    json_t *value = json_is_string(whole) ? start_of(whole, room.value) : json_null();
    bool is_cut = json_string_length(value) < json_string_length(whole);
    result_add_extra(result, "value", value);
    if (is_cut)
        result_add_extra(result, "value_truncated", json_true());
    if (json_is_object(exception))
        result_add_extra(result, "exception",
                         json_pack("{so so so}", "type",
                                   start_of(json_member(exception, "type"), MAX_TYPE_BYTES), "message",
                                   start_of(json_member(exception, "message"), room.exception), "traceback",
                                   start_of(json_member(exception, "traceback"), room.exception)));
}

/* NULL unless `encoded` is base64. */
static json_t *figure_of(const json_t *encoded, size_t number)
{
    AUTO_BUFFER struct buffer png = {0};
    if (!json_is_string(encoded) || !base64_decode(&png, json_slice(encoded)))
        return NULL;
    char sha256[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&png), sha256);
    return json_pack("{so sI ss ss so}", "path", json_sprintf("figure-%zu.png", number), "size",
                     (json_int_t)png.size, "sha256", sha256, "media_type", "image/png", "content_base64",
                     json_base64(buffer_slice(&png)));
}

void cell_reply_add_figures(const json_t *reply, struct result *result)
{
    const json_t *figures = json_member(reply, "figures");
    result->files_truncated = json_is_true(json_member(reply, "figures_left_out"));
    if (json_array_size(figures) > 0 || result->files_truncated)
        result->files = alloc_checked(json_array());
    for (size_t i = 0; i < MIN(json_array_size(figures), CELL_MAX_FIGURES); i++)
        json_array_append_new(result->files, figure_of(json_array_get(figures, i), i + 1));
}
