/*
 * The containers that this worker answers for. Each is claimed from before it is created until after it is
 * removed, so whatever else bears the worker's labels is a leftover.
 */
#pragma once

#include "common/base/digest.h"
#include "common/base/map.h"
#include "common/config/settings.h"
#include "worker/runtime/engine/api/api.h"

#define LABEL_WORKER "sandq.worker"

struct claims {
    struct event_base *base;
    struct api *api;
    json_t *labels;
    char token[TOKEN_TEXT_SIZE];
    uint64_t last_number;
    struct map by_name;
    struct call *listing;
    bool needs_sweep; /* something may be there that nobody claims */
};

struct claim;

int claims_open(struct claims *claims, struct event_base *base, struct api *api,
                const struct settings *settings, struct error *error);

/* Gives up on whatever is still being removed. */
void claims_close(struct claims *claims);

/* Starts removing the leftovers. */
void claims_sweep(struct claims *claims);

bool claims_are_settled(const struct claims *claims);

/* Whether a container that this worker made may still be in the engine. */
bool claims_may_be_left(const struct claims *claims);

/* A name for a container, not yet created. */
struct claim *claim_new(struct claims *claims);

const char *claim_name(const struct claim *claim);

/* Adds the labels to `config`. */
void claim_create(struct claim *claim, json_t *config, reply_fn *created, void *context);

/* Removes the container in the background; `created` is not called any more. Accepts NULL. */
void claim_release(struct claim *claim);
