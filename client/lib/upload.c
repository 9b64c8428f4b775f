/*
 * The chunks of a blob may reach different workers in any order, so the last waits until the others are
 * answered. Those of a file are a session's jobs, which run in order: the first replaces the file, the others
 * name their offsets, and only the last has the mode, which may forbid writing.
 */
#include "client/lib/transfer.h"
#include "common/json/text.h"

#include <poll.h>

struct upload {
    struct transfer transfer;
    int fd;
    struct buffer chunk;
    uint64_t offset; /* of `chunk` */
    json_t *mode;
};

static void upload_release(struct upload *upload)
{
    transfer_release(&upload->transfer);
    buffer_release(&upload->chunk);
    json_decref(upload->mode);
}

/* Leaves a chunk that is not full only at the end of the input. */
static int read_chunk(struct upload *upload)
{
    struct transfer *transfer = &upload->transfer;
    struct buffer *chunk = &upload->chunk;
    upload->offset += chunk->size;
    buffer_resize(chunk, 0);
    if (!buffer_reserve(chunk, transfer->chunk_size))
        return error_no_memory(&transfer->client->error);

    for (ssize_t got = -1; got != 0 && chunk->size < transfer->chunk_size;) {
        int status = transfer_await_descriptor(transfer, upload->fd, POLLIN);
        if (status < 0)
            return status;
        got = read(upload->fd, chunk->data + chunk->size, transfer->chunk_size - chunk->size);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return error_errno(&transfer->client->error, "cannot read");
        if (got > 0)
            buffer_resize(chunk, chunk->size + (size_t)got);
    }
    transfer_add_to_digest(transfer, buffer_slice(chunk));
    return 0;
}

static int name_upload(struct transfer *transfer)
{
    char halves[2][TOKEN_TEXT_SIZE];
    struct error *error = &transfer->client->error;
    if (token_generate(halves[0], error) < 0 || token_generate(halves[1], error) < 0)
        return -error->number;
    return transfer_set(transfer, "upload", json_sprintf("%s%s", halves[0], halves[1]));
}

static int describe_blob_chunk(struct upload *upload, bool last)
{
    struct transfer *transfer = &upload->transfer;
    if (upload->offset == 0 && last)
        return 0;
    int status = upload->offset == 0 ? name_upload(transfer) : 0;
    if (status == 0)
        status = transfer_set(transfer, "offset", json_integer((json_int_t)upload->offset));
    if (status < 0 || !last)
        return status;
    char digest[SHA256_TEXT_SIZE];
    transfer_finish_digest(transfer, digest);
    status = transfer_set(transfer, "sha256", json_string(digest));
    return status < 0 ? status : transfer_set(transfer, "last", json_true());
}

static int describe_file_chunk(struct upload *upload, bool last)
{
    struct transfer *transfer = &upload->transfer;
    int status = 0;
    if (upload->offset > 0)
        status = transfer_set(transfer, "offset", json_integer((json_int_t)upload->offset));
    if (status == 0 && upload->mode)
        status = transfer_set(transfer, "mode", last ? json_incref(upload->mode) : json_string("600"));
    return status;
}

static int send_chunk(struct upload *upload, bool last)
{
    struct transfer *transfer = &upload->transfer;
    int status = transfer->of_blob ? describe_blob_chunk(upload, last) : describe_file_chunk(upload, last);
    if (status == 0)
        status = transfer_set(transfer, "content_base64", json_base64(buffer_slice(&upload->chunk)));
    return status < 0 ? status : transfer_send(transfer);
}

/* Receives until at most `most` jobs are left. Returns 1 if all were "ok". */
static int drain_to(struct transfer *transfer, size_t most)
{
    int status = 1;
    while (status > 0 && transfer->in_flight > most)
        status = transfer_receive(transfer);
    return status;
}

static int send_all(struct upload *upload)
{
    struct transfer *transfer = &upload->transfer;
    for (bool last = false; !last;) {
        int status = read_chunk(upload);
        if (status < 0)
            return status;
        last = upload->chunk.size < transfer->chunk_size;
        /* The first goes alone, so that a refusal costs one chunk. */
        status = drain_to(transfer, last || !transfer->latest ? 0 : TRANSFER_WINDOW - 1);
        if (status <= 0)
            return status;
        transfer->bytes_done = upload->offset - transfer->in_flight * transfer->chunk_size;
        status = send_chunk(upload, last);
        if (status < 0)
            return status;
    }
    return drain_to(transfer, 0);
}

int sandq_upload(sandq_client *client, const char *job, size_t size, int fd,
                 sandq_progress_function *progress, void *context, sandq_result **result)
{
    CLEANUP(upload_release)
    struct upload upload = {.transfer = {.client = client, .progress = progress, .context = context},
                            .fd = fd};
    int status = transfer_open(&upload.transfer, (struct slice){job, size}, "blob.put", "file.write");
    if (status < 0)
        return status;
    upload.mode = json_incref(json_member(upload.transfer.job, "mode"));
    status = send_all(&upload);
    if (status < 0)
        return status;
    *result = TAKE_PTR(upload.transfer.latest);
    return 0;
}
