/* One Redis command in the making, and the parts of a reply. */
#pragma once

#include "common/base/buffer.h"

#include <hiredis/hiredis.h>
#include <jansson.h>
#include <stdint.h>

/* Zeroed is empty. Each argument is sent as bytes with its length, so no text can act as syntax. */
struct command {
    struct buffer arguments;
    size_t count;
};

#define AUTO_COMMAND CLEANUP(command_release)

void command_release(struct command *command);

/* What is absent or NULL is sent as an empty argument. */
void command_add(struct command *command, struct slice argument);
void command_add_text(struct command *command, const char *argument);
void command_add_number(struct command *command, int64_t argument);
void command_add_json(struct command *command, const json_t *argument);
void command_add_all(struct command *command, const struct command *more);

/* Appends the command as it goes on the wire. */
void command_encode(const struct command *command, struct buffer *wire);

/* These accept NULL and a reply of another type, and then give NULL, absent, "" or 0. */
size_t reply_count(const redisReply *reply);
const redisReply *reply_at(const redisReply *reply, size_t index);
struct slice reply_slice(const redisReply *reply);
const char *reply_text(const redisReply *reply);
int64_t reply_number(const redisReply *reply);
