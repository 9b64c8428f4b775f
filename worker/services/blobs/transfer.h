/* One HTTP exchange on an background_op's thread, for the S3 store and for downloads. */
#pragma once

#include "worker/services/blobs/stream.h"

#include <curl/curl.h>

DEFINE_CLEANUP(CURL *, curl_easy_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

enum http_status {
    STATUS_CODE_OK = 200,
    STATUS_CODE_PARTIAL = 206,
    STATUS_CODE_REDIRECT = 300,
    STATUS_CODE_BAD_REQUEST = 400,
    STATUS_CODE_NOT_FOUND = 404,
    STATUS_CODE_REQUEST_TIMEOUT = 408,
    STATUS_CODE_BAD_RANGE = 416,
    STATUS_CODE_TOO_MANY = 429,
    STATUS_CODE_SERVER_ERROR = 500,
    STATUS_CODE_NO_STORAGE = 507,
};

struct transfer {
    CURL *handle;
    const atomic_bool *stop;
    struct sink sink; /* for the body, whatever the status */

    bool sink_failed;
    CURLcode result;
};

/* Fails with the sink's own error, or with ECONNRESET and libcurl's words. Any status is a success. */
int transfer_perform(struct transfer *transfer, const char *url, struct error *error);

/* These hold once the body has begun. The header is NULL if it is absent. */
long transfer_status(const struct transfer *transfer);
const char *transfer_header(const struct transfer *transfer, const char *name);

/* Takes `line`. */
void transfer_list_add(struct curl_slist **list, char *line);
