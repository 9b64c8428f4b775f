/* Asynchronous calls to the Engine API. */
#pragma once

#include "common/http/status.h"
#include "common/http/transfers.h"
#include "common/json/text.h"

#include <curl/curl.h>

struct engine_url {
    char *url;         /* as the operator wrote it */
    char *socket_path; /* NULL for TCP */
    char *origin;      /* the scheme and host, for libcurl */
    char *tls_dir;     /* NULL without TLS */
};

/* Takes unix://PATH or tcp://HOST:PORT. `tls_dir` may be NULL. */
int engine_url_parse(const char *url, const char *tls_dir, struct engine_url *address, struct error *error);
void engine_url_release(struct engine_url *address);

/* Makes a transfer with a connection of its own. `reason` holds CURL_ERROR_SIZE bytes. */
CURL *engine_url_new_transfer(const struct engine_url *address, const char *path, char *reason);

struct api {
    struct engine_url address;
    struct transfers *transfers;
    int minor_version; /* of 1.x; this and `is_podman` are known after the first ping */
    bool is_podman;
};

struct api_reply {
    const struct error *failure; /* NULL for a status below 400 */
    long status;                 /* 0 if no answer came */
    struct slice body;           /* only the end, if it is very long */
    json_t *json;                /* NULL unless the body is JSON */
};

struct call_spec {
    const char *method;
    const json_t *json;
    struct slice tar;
    const char *header;
    int64_t timeout_ms; /* 0 for the default */
    const char *prefix; /* of the path; NULL for the negotiated version */
};

struct api_call;

typedef void reply_fn(void *context, const struct api_reply *reply);

/* `api->address` must have been filled in by engine_url_parse(). */
void api_open(struct api *api, struct event_base *base);

/* No call may be under way. */
void api_close(struct api *api);

/*
 * Starts a call, which is a plain GET if `spec` is NULL. The arguments are copied. `*slot` holds the call
 * until just before `replied` runs from the loop, and is NULL from then on.
 */
void api_call(struct api *api, struct api_call **slot, const struct call_spec *spec, reply_fn *replied,
              void *context, const char *path_format, ...) PRINTF_LIKE(6, 7);

/* Does nothing for an empty slot. The engine may still carry the call out. */
void api_cancel(struct api_call **slot);

/* The minor version to speak with an engine whose newest is `offered`, such as "1.41". */
int api_negotiate(const char *offered, struct error *error);

/* Asks whether the engine is there, and learns its kind and version from the answer. */
void api_ping(struct api *api, struct api_call **slot, int64_t timeout_ms, reply_fn *replied, void *context);
