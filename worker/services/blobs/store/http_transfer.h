/* One blocking HTTP request, for the S3 store and for downloads. */
#pragma once

#include "common/http/status.h"
#include "common/http/transfers.h"
#include "worker/services/blobs/store/stream.h"

struct http_transfer {
    CURL *handle;
    const atomic_bool *stop;
    struct byte_sink sink; /* for the body, whatever the status */

    struct error *sink_error;
    bool sink_failed;
    CURLcode result;
};

/* Fails with the sink's own error, or with ECONNRESET and libcurl's message. Any status is a success. */
int http_transfer_perform(struct http_transfer *transfer, const char *url, struct error *error);
