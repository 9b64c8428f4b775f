#include "common/redis/command.h"

#include "common/json/text.h"

enum {
    NUMBER_SIZE = 24,
};

void command_release(struct command *command)
{
    buffer_release(&command->arguments);
    command->count = 0;
}

/* Writes backwards from `end`, and returns the start. A job takes some 50 of these, and printf is slow. */
static char *put_digits(char *end, uint64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static void append_header(struct buffer *wire, char kind, size_t count)
{
    char header[NUMBER_SIZE + 2] = {[NUMBER_SIZE] = '\r', '\n'},
                              *start = put_digits(header + NUMBER_SIZE, count);
    *--start = kind;
    buffer_append(wire, start, (size_t)(header + sizeof header - start));
}

void command_add(struct command *command, struct slice argument)
{
    append_header(&command->arguments, '$', argument.size);
    buffer_append(&command->arguments, argument.data, argument.size);
    buffer_append_text(&command->arguments, "\r\n");
    command->count++;
}

void command_add_text(struct command *command, const char *argument)
{
    command_add(command, slice_of(argument));
}

void command_add_number(struct command *command, int64_t argument)
{
    char text[NUMBER_SIZE], *end = text + sizeof text;
    char *start = put_digits(end, argument < 0 ? -(uint64_t)argument : (uint64_t)argument);
    if (argument < 0)
        *--start = '-';
    command_add(command, (struct slice){start, (size_t)(end - start)});
}

void command_add_json(struct command *command, const json_t *argument)
{
    AUTO_BUFFER struct buffer text = {0};
    if (argument)
        json_text_append(&text, argument);
    command_add(command, buffer_slice(&text));
    command->arguments.failed |= text.failed;
}

void command_add_all(struct command *command, const struct command *more)
{
    buffer_append(&command->arguments, more->arguments.data, more->arguments.size);
    command->arguments.failed |= more->arguments.failed;
    command->count += more->count;
}

void command_encode(const struct command *command, struct buffer *wire)
{
    append_header(wire, '*', command->count);
    buffer_append(wire, command->arguments.data, command->arguments.size);
    wire->failed |= command->arguments.failed;
}

size_t reply_count(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

const redisReply *reply_at(const redisReply *reply, size_t index)
{
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

struct slice reply_slice(const redisReply *reply)
{
    bool is_text = reply && (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS ||
                             reply->type == REDIS_REPLY_ERROR);
    return is_text ? (struct slice){reply->str, (size_t)reply->len} : (struct slice){0};
}

const char *reply_text(const redisReply *reply)
{
    const char *text = reply_slice(reply).data;
    return text ? text : "";
}

int64_t reply_number(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer
                                                       : strtoll(reply_text(reply), NULL, 10);
}
