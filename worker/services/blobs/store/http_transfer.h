/* One HTTP exchange on an background_op's thread, for the S3 store and for downloads. */
#pragma once

#include "common/http/curl_multi.h"
#include "common/http/status.h"
#include "worker/services/blobs/store/stream.h"

struct transfer {
    CURL *handle;
    const atomic_bool *stop;
    struct sink sink; /* for the body, whatever the status */

    bool sink_failed;
    CURLcode result;
};

/* Fails with the sink's own error, or with ECONNRESET and libcurl's words. Any status is a success. */
int transfer_perform(struct transfer *transfer, const char *url, struct error *error);
