/* Running a script under the fence. For this folder alone. */
#pragma once

#include "common/redis/scripts.h"
#include "common/redis/store.h"

/* The caller's callback, of whichever type the call's decoder knows it to have. */
struct pending {
    void (*callback)(void);
    void *context;
};

#define PENDING(callback, context) ((struct pending){(void (*)(void))(callback), (context)})

/* `answer` is NULL where the call failed. */
typedef void store_decode_fn(const struct pending *pending, const redisReply *answer);

/* `decode` may be NULL. */
void store_call(struct store *store, enum script script, const struct command *arguments,
                store_decode_fn *decode, struct pending pending);

/* A step of turn.lua. Those that are asked for before the loop next waits share a call; all keep their order.
 */
void store_step(struct store *store, const char *step, const struct command *arguments,
                store_decode_fn *decode, struct pending pending);
