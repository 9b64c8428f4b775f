#include "client/lib/transfer.h"

#include "common/base/clock.h"
#include "common/json/text.h"

#include <poll.h>
#include <sys/param.h>

enum {
    MAX_CHUNK_BYTES = 720 << 10, /* fits the default record, which is all that the cluster may take */
    ENVELOPE_BYTES = 256,        /* the fields that a chunk adds, but for its content */
    PROGRESS_MS = 250,
};

int transfer_open(struct transfer *transfer, struct slice job, const char *blob_op, const char *file_op)
{
    struct error *error = &transfer->client->error;
    transfer->job = job.data ? json_text_parse(job, error) : NULL;
    struct slice op = json_slice(json_member(transfer->job, "op"));
    transfer->of_blob = slice_is(op, blob_op);
    if (!transfer->of_blob && !slice_is(op, file_op))
        return error_set(error, EINVAL, "the job must be a JSON object whose op is %s or %s", blob_op,
                         file_op);

    /* One that leaves no room is sent all the same, and its rejection names the bound. */
    int64_t room = transfer->client->settings.max_record_bytes - (int64_t)job.size - ENVELOPE_BYTES;
    transfer->chunk_size = (size_t)MIN(MAX(room / 4 * 3, ENVELOPE_BYTES), MAX_CHUNK_BYTES);

    transfer->digest = EVP_MD_CTX_new();
    if (!transfer->digest || !EVP_DigestInit_ex(transfer->digest, EVP_sha256(), NULL))
        return error_no_memory(error);
    return 0;
}

static sandq_result *redeem_oldest(struct transfer *transfer)
{
    struct ticket *ticket = transfer->window[transfer->oldest];
    transfer->oldest = (transfer->oldest + 1) % TRANSFER_WINDOW;
    transfer->in_flight--;
    return ticket_redeem(transfer->client, ticket);
}

void transfer_abandon(struct transfer *transfer)
{
    while (transfer->in_flight > 0)
        sandq_result_destroy(redeem_oldest(transfer));
}

void transfer_release(struct transfer *transfer)
{
    transfer_abandon(transfer);
    sandq_result_destroy(transfer->latest);
    EVP_MD_CTX_free(transfer->digest);
    json_decref(transfer->job);
}

int transfer_set(struct transfer *transfer, const char *field, json_t *value)
{
    return json_object_set_new(transfer->job, field, value) < 0 ? error_no_memory(&transfer->client->error)
                                                                : 0;
}

static int report_progress(struct transfer *transfer)
{
    if (transfer->progress && transfer->progress(transfer->context, transfer->bytes_done) != 0)
        return error_set(&transfer->client->error, ECANCELED, "the transfer was stopped");
    return 0;
}

int transfer_send(struct transfer *transfer)
{
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, transfer->job);
    if (text.failed)
        return error_no_memory(&transfer->client->error);

    struct ticket **ticket = &transfer->window[(transfer->oldest + transfer->in_flight) % TRANSFER_WINDOW];
    int status = 0;
    while (status == 0 && (status = report_progress(transfer)) == 0)
        status = ticket_issue(transfer->client, SANDQ_QUEUE_INTERACTIVE, buffer_slice(&text),
                              clock_monotonic_ms() + PROGRESS_MS, ticket);
    if (status < 0)
        return status;
    transfer->in_flight++;
    return 0;
}

int transfer_receive(struct transfer *transfer)
{
    int status = 0;
    while (status == 0 && (status = report_progress(transfer)) == 0)
        status = ticket_await(transfer->client, transfer->window[transfer->oldest],
                              clock_monotonic_ms() + PROGRESS_MS);
    if (status < 0)
        return status;
    sandq_result_destroy(transfer->latest);
    transfer->latest = redeem_oldest(transfer);
    return strcmp(sandq_result_status(transfer->latest), "ok") == 0;
}

int transfer_await_descriptor(struct transfer *transfer, int fd, short events)
{
    if (fd < 0)
        return error_set(&transfer->client->error, EBADF, "%d is no descriptor", fd);
    int status = 0;
    while (status == 0 && poll(&(struct pollfd){.fd = fd, .events = events}, 1, PROGRESS_MS) <= 0)
        status = report_progress(transfer);
    return status;
}

void transfer_add_to_digest(struct transfer *transfer, struct slice bytes)
{
    if (transfer->of_blob)
        EVP_DigestUpdate(transfer->digest, bytes.data, bytes.size);
}

void transfer_finish_digest(struct transfer *transfer, char text[SHA256_TEXT_SIZE])
{
    unsigned char digest[SHA256_SIZE] = {0};
    EVP_DigestFinal_ex(transfer->digest, digest, NULL);
    hex_format(digest, sizeof digest, text);
}
