/* Where the engine is, and how to reach it. */
#pragma once

#include "common/base/error.h"

#include <curl/curl.h>

struct engine_url {
    char *url;         /* as the operator wrote it */
    char *socket_path; /* NULL for TCP */
    char *origin;      /* what libcurl is told */
    char *tls_dir;     /* NULL for none */
};

/* Takes unix://PATH or tcp://HOST:PORT. `tls_dir` may be NULL. */
int engine_url_parse(const char *url, const char *tls_dir, struct engine_url *address, struct error *error);
void engine_url_release(struct engine_url *address);

/* A transfer on a connection of its own. `reason` holds CURL_ERROR_SIZE bytes. */
CURL *engine_url_new_transfer(const struct engine_url *address, const char *path, char *reason);
