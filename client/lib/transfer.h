/* What an upload and a download share: a window of jobs, one for each chunk, that are answered in order. */
#pragma once

#include "client/lib/client.h"
#include "common/base/digest.h"

#include <openssl/evp.h>

enum {
    TRANSFER_WINDOW = 8,
};

/* Start with `client`, `progress` and `context`. Failures are described in the client's error. */
struct transfer {
    sandq_client *client;
    sandq_progress_function *progress;
    void *context;

    json_t *job; /* the caller's, in which the fields of each chunk are set in turn */
    bool of_blob;
    size_t chunk_size;
    uint64_t bytes_done;
    EVP_MD_CTX *digest;

    struct ticket *window[TRANSFER_WINDOW];
    size_t oldest, in_flight;
    sandq_result *latest;
};

/* `job` must be one of the two operations. Release it also after a failure. */
int transfer_open(struct transfer *transfer, struct slice job, const char *blob_op, const char *file_op);
void transfer_release(struct transfer *transfer);

/* Takes `value`, which may be NULL for want of memory. */
int transfer_set(struct transfer *transfer, const char *field, json_t *value);

/* Sends the job as it now stands. The window must have room. */
int transfer_send(struct transfer *transfer);

/* Waits for the oldest job's result, and keeps it in `latest`. Returns 1 if it is "ok", else 0. */
int transfer_receive(struct transfer *transfer);

/* Gives up on the jobs in the window. */
void transfer_abandon(struct transfer *transfer);

/* Waits until `fd` has any of poll()'s `events`. */
int transfer_await_descriptor(struct transfer *transfer, int fd, short events);

void transfer_add_to_digest(struct transfer *transfer, struct slice bytes);
void transfer_finish_digest(struct transfer *transfer, char text[SHA256_TEXT_SIZE]);
