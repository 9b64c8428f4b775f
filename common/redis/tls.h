/* rediss://, where the hiredis of the build has TLS. */
#pragma once

#include "common/config/settings.h"

#include <hiredis/hiredis.h>

typedef struct ssl_ctx_st redis_tls;

/* -ENOTSUP in a build without it. */
int redis_tls_new(const struct settings *settings, const char *host, redis_tls **tls, struct error *error);

/* Accepts NULL. */
void redis_tls_destroy(redis_tls *tls);

/* Begins the handshake. On failure the connection has the reason. */
bool redis_tls_start(redis_tls *tls, const char *host, redisContext *connection);
