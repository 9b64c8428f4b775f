#include "common/redis/resp.h"

#include "common/json/text.h"

enum {
    NUMBER_SIZE = 24,
};

void resp_release(struct resp_array *array)
{
    buffer_release(&array->bytes);
    array->count = 0;
}

/* Writes backwards from `end`, and returns the start. A job needs some 50 numbers, and printf is slow. */
static char *put_digits(char *end, uint64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static void append_header(struct buffer *wire, char kind, size_t count)
{
    char header[NUMBER_SIZE + 2] = {[NUMBER_SIZE] = '\r', '\n'};
    char *start = put_digits(header + NUMBER_SIZE, count);
    *--start = kind;
    buffer_append(wire, start, (size_t)(header + sizeof header - start));
}

static void append_buffer(struct buffer *to, const struct buffer *from)
{
    buffer_append(to, from->data, from->size);
    to->failed |= from->failed;
}

static void add_bytes(struct resp_array *array, struct slice bytes)
{
    append_header(&array->bytes, '$', bytes.size);
    buffer_append(&array->bytes, bytes.data, bytes.size);
    buffer_append_text(&array->bytes, "\r\n");
    array->count++;
}

static void add_number(struct resp_array *array, int64_t number)
{
    char text[NUMBER_SIZE], *end = text + sizeof text;
    char *start = put_digits(end, number < 0 ? -(uint64_t)number : (uint64_t)number);
    if (number < 0)
        *--start = '-';
    add_bytes(array, (struct slice){start, (size_t)(end - start)});
}

static void add_json(struct resp_array *array, const json_t *json)
{
    AUTO_BUFFER struct buffer text = {0};
    if (json)
        json_text_append(&text, json);
    add_bytes(array, buffer_slice(&text));
    array->bytes.failed |= text.failed;
}

void resp_add(struct resp_array *array, const struct resp_arg *args)
{
    for (const struct resp_arg *arg = args; arg->kind != RESP_END; arg++) {
        if (arg->kind == RESP_BYTES) {
            add_bytes(array, arg->bytes);
        } else if (arg->kind == RESP_NUMBER) {
            add_number(array, arg->number);
        } else if (arg->kind == RESP_JSON) {
            add_json(array, arg->json);
        } else {
            if (arg->kind == RESP_LIST)
                add_number(array, (int64_t)arg->array->count);
            append_buffer(&array->bytes, &arg->array->bytes);
            array->count += arg->array->count;
        }
    }
}

void resp_encode(const struct resp_array *array, struct buffer *wire)
{
    append_header(wire, '*', array->count);
    append_buffer(wire, &array->bytes);
}

static bool is_string(const redisReply *reply)
{
    return reply && (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS ||
                     reply->type == REDIS_REPLY_ERROR);
}

const char *reply_string(const redisReply *reply)
{
    return is_string(reply) ? reply->str : "";
}

size_t reply_count(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

struct slice reply_slice(const redisReply *reply, size_t index)
{
    const redisReply *item = reply_at(reply, index);
    return is_string(item) ? (struct slice){item->str, (size_t)item->len} : (struct slice){0};
}

const char *reply_text(const redisReply *reply, size_t index)
{
    return reply_string(reply_at(reply, index));
}

int64_t reply_number(const redisReply *reply, size_t index)
{
    const redisReply *item = reply_at(reply, index);
    return item && item->type == REDIS_REPLY_INTEGER ? item->integer : strtoll(reply_string(item), NULL, 10);
}
