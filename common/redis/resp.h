/* Redis's wire protocol, RESP: the arguments of a command, and the parts of a reply. */
#pragma once

#include "common/base/buffer.h"

#include <hiredis/hiredis.h>
#include <jansson.h>
#include <stdint.h>

/* Encoded arguments. Zeroed is empty. Each is sent with its length, so no text can act as syntax. */
struct resp_array {
    struct buffer bytes;
    size_t count;
};

enum resp_kind {
    RESP_END,
    RESP_BYTES,
    RESP_NUMBER,
    RESP_JSON,
    RESP_ALL,
    RESP_LIST,
};

struct resp_arg {
    enum resp_kind kind;
    union {
        struct slice bytes;
        int64_t number;
        const json_t *json;
        const struct resp_array *array;
    };
};

/* ARGS() lists arguments that the other macros make. An absent or NULL value is sent as an empty argument. */
#define ARGS(...) ((const struct resp_arg[]){__VA_ARGS__, NO_ARG})
#define NO_ARG ((struct resp_arg){.kind = RESP_END})
#define ARG_BYTES(value) ((struct resp_arg){RESP_BYTES, .bytes = (value)})
#define ARG_TEXT(value) ARG_BYTES(slice_of(value))
#define ARG_NUMBER(value) ((struct resp_arg){RESP_NUMBER, .number = (int64_t)(value)})
#define ARG_JSON(value) ((struct resp_arg){RESP_JSON, .json = (value)})

/* Both send all of an array's arguments. ARG_LIST() sends their count first, for Lua's next_list(). */
#define ARG_ALL(value) ((struct resp_arg){RESP_ALL, .array = (value)})
#define ARG_LIST(value) ((struct resp_arg){RESP_LIST, .array = (value)})

#define AUTO_RESP CLEANUP(resp_release)

void resp_add(struct resp_array *array, const struct resp_arg *args);
void resp_release(struct resp_array *array);

/* Appends the array to `wire` as one command. */
void resp_encode(const struct resp_array *array, struct buffer *wire);

/* These accept NULL, a missing item and a reply of another type, and then give NULL, absent, "" or 0. */
const char *reply_string(const redisReply *reply);
size_t reply_count(const redisReply *reply);
const redisReply *reply_at(const redisReply *reply, size_t index);
struct slice reply_slice(const redisReply *reply, size_t index);
const char *reply_text(const redisReply *reply, size_t index);
int64_t reply_number(const redisReply *reply, size_t index);
