#include "worker/services/blobs/store/http_transfer.h"

#include "common/base/variable.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    RECEIVE_BUFFER_BYTES = 128 << 10,
};

static size_t on_body(const char *data, UNUSED size_t one, size_t size, void *context)
{
    struct http_transfer *transfer = context;
    transfer->sink_failed =
        transfer->sink.take(transfer->sink.context, (struct slice){data, size}, transfer->sink_error) < 0;
    return transfer->sink_failed ? 0 : size;
}

/* libcurl calls this at least once a second, even while no bytes arrive. */
static int on_progress(void *context, UNUSED curl_off_t to_get, UNUSED curl_off_t got,
                       UNUSED curl_off_t to_send, UNUSED curl_off_t sent)
{
    const struct http_transfer *transfer = context;
    return *transfer->stop;
}

int http_transfer_perform(struct http_transfer *transfer, const char *url, struct error *error)
{
    CURL *handle = transfer->handle;
    char reason[CURL_ERROR_SIZE] = "";
    transfer->sink_error = error;
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "sandq/" SANDQ_VERSION);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    const char *authorities = variable_value("SSL_CERT_FILE");
    if (authorities)
        curl_easy_setopt(handle, CURLOPT_CAINFO, authorities);

    transfer->sink_failed = false;
    transfer->result = *transfer->stop ? CURLE_ABORTED_BY_CALLBACK : curl_easy_perform(handle);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    if (transfer->sink_failed)
        return -error->number;
    if (transfer->result != CURLE_OK)
        return error_set(error, ECONNRESET, "%s", *reason ? reason : curl_easy_strerror(transfer->result));
    return 0;
}
