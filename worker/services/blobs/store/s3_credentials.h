/*
 * The worker's current S3 keys, which all transfers share. A renewal that fails keeps keys that are still
 * good.
 *
 * Files are read for each request, which costs little beside the request. A command runs on a thread of its
 * own, once for all who need it, and only a request that has no good keys waits for it.
 */
#pragma once

#include "common/config/settings.h"
#include "worker/services/blobs/store/s3_keys.h"

#include <stdatomic.h>

struct s3_credentials;

/* It runs no command. A file that cannot be used yet is only logged, since another program may write it. */
int s3_credentials_open(const struct settings *settings, struct s3_credentials **credentials,
                        struct error *error);

/* Ends a command that is running. */
void s3_credentials_close(struct s3_credentials *credentials);

bool s3_credentials_may_change(const struct s3_credentials *credentials);

/*
 * Gives a copy of the keys. `refused` is NULL, or keys that the server has just refused, which are then
 * renewed first. It blocks, may be called from any thread, and gives up soon once `stop` is set.
 */
int s3_credentials_get(struct s3_credentials *credentials, const struct s3_keys *refused,
                       const atomic_bool *stop, struct s3_keys *keys, struct error *error);
