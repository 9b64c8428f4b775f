/* The API for blobs and large files. Each chunk is a job, and a window of these jobs is answered in order. */
#include "client/lib/jobs/result.h"
#include "client/lib/jobs/submission.h"
#include "common/base/base64.h"
#include "common/base/clock.h"

#include <openssl/evp.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

#define BLOB_PREFIX "sha256:"

enum {
    TRANSFER_WINDOW = 8,
    MAX_CHUNK_BYTES = 720 << 10, /* fits the default record, which is all that the cluster may take */
    ENVELOPE_BYTES = 256,        /* the fields that a chunk adds, but for its content */
    PROGRESS_MS = 250,
};

struct chunk_transfer {
    sandq_client *client;
    int fd;
    sandq_progress_function *progress;
    void *context;

    json_t *job; /* the caller's, in which the fields of each chunk are set in turn */
    bool of_blob;
    size_t chunk_size;
    struct buffer chunk;
    uint64_t offset; /* of an upload's `chunk`, or of a download's next request */
    uint64_t bytes_done;
    EVP_MD_CTX *digest;

    json_t *mode;  /* of an uploaded file */
    uint64_t size; /* of a download, or 0 if unknown, as for the files of /proc */
    bool ended;

    struct pending_job *window[TRANSFER_WINDOW];
    size_t oldest, in_flight;
    sandq_result *latest;
};

static int transfer_open(struct chunk_transfer *transfer, struct slice job, const char *blob_op,
                         const char *file_op)
{
    struct error *error = &transfer->client->error;
    transfer->job = job.data ? json_text_parse(job, error) : NULL;
    struct slice op = json_slice(json_member(transfer->job, "op"));
    transfer->of_blob = slice_is(op, blob_op);
    if (!transfer->of_blob && !slice_is(op, file_op))
        return error_set(error, EINVAL, "the job must be a JSON object whose op is %s or %s", blob_op,
                         file_op);

    /* A job that leaves no room for content is sent anyway, so that its rejection names the bound. */
    int64_t room = transfer->client->settings.max_record_bytes - (int64_t)job.size - ENVELOPE_BYTES;
    transfer->chunk_size = (size_t)MIN(MAX(room / 4 * 3, ENVELOPE_BYTES), MAX_CHUNK_BYTES);

    transfer->digest = EVP_MD_CTX_new();
    if (!transfer->digest || !EVP_DigestInit_ex(transfer->digest, EVP_sha256(), NULL))
        return error_no_memory(error);
    return 0;
}

static sandq_result *take_oldest(struct chunk_transfer *transfer)
{
    struct pending_job *pending = transfer->window[transfer->oldest];
    transfer->oldest = (transfer->oldest + 1) % TRANSFER_WINDOW;
    transfer->in_flight--;
    return pending_job_finish(transfer->client, pending);
}

static void abandon_window(struct chunk_transfer *transfer)
{
    while (transfer->in_flight > 0)
        sandq_result_destroy(take_oldest(transfer));
}

static void transfer_release(struct chunk_transfer *transfer)
{
    abandon_window(transfer);
    sandq_result_destroy(transfer->latest);
    EVP_MD_CTX_free(transfer->digest);
    json_decref(transfer->job);
    json_decref(transfer->mode);
    buffer_release(&transfer->chunk);
}

/* Takes `value`, which is NULL if memory ran out. */
static int set_field(struct chunk_transfer *transfer, const char *field, json_t *value)
{
    return json_object_set_new(transfer->job, field, value) < 0 ? error_no_memory(&transfer->client->error)
                                                                : 0;
}

static int report_progress(struct chunk_transfer *transfer)
{
    if (transfer->progress && transfer->progress(transfer->context, transfer->bytes_done) != 0)
        return error_set(&transfer->client->error, ECANCELED, "the transfer was stopped");
    return 0;
}

/* The window must have room. */
static int send_job(struct chunk_transfer *transfer)
{
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, transfer->job);
    if (text.failed)
        return error_no_memory(&transfer->client->error);

    struct pending_job **pending =
        &transfer->window[(transfer->oldest + transfer->in_flight) % TRANSFER_WINDOW];
    int status = 0;
    while (status == 0 && (status = report_progress(transfer)) == 0)
        status = submission_send(transfer->client, SANDQ_QUEUE_INTERACTIVE, buffer_slice(&text),
                                 clock_monotonic_ms() + PROGRESS_MS, pending);
    if (status < 0)
        return status;
    transfer->in_flight++;
    return 0;
}

/* Waits for the oldest job's result, and keeps it in `latest`. Returns 1 if it is "ok", else 0. */
static int receive_oldest(struct chunk_transfer *transfer)
{
    int status = 0;
    while (status == 0 && (status = report_progress(transfer)) == 0)
        status = submission_await(transfer->client, transfer->window[transfer->oldest],
                                  clock_monotonic_ms() + PROGRESS_MS);
    if (status < 0)
        return status;
    sandq_result_destroy(transfer->latest);
    transfer->latest = take_oldest(transfer);
    return strcmp(sandq_result_status(transfer->latest), "ok") == 0;
}

static int await_descriptor(struct chunk_transfer *transfer, short events)
{
    int fd = transfer->fd;
    if (fd < 0)
        return error_set(&transfer->client->error, EBADF, "%d is no descriptor", fd);
    int status = 0;
    while (status == 0 && poll(&(struct pollfd){.fd = fd, .events = events}, 1, PROGRESS_MS) <= 0)
        status = report_progress(transfer);
    return status;
}

static void finish_digest(struct chunk_transfer *transfer, char text[SHA256_TEXT_SIZE])
{
    unsigned char digest[SHA256_SIZE] = {0};
    EVP_DigestFinal_ex(transfer->digest, digest, NULL);
    hex_format(digest, sizeof digest, text);
}

/* Uploads. */

/* Leaves a chunk that is not full only at the end of the input. */
static int read_chunk(struct chunk_transfer *transfer)
{
    struct buffer *chunk = &transfer->chunk;
    transfer->offset += chunk->size;
    buffer_resize(chunk, 0);
    if (!buffer_reserve(chunk, transfer->chunk_size))
        return error_no_memory(&transfer->client->error);

    for (ssize_t got = -1; got != 0 && chunk->size < transfer->chunk_size;) {
        int status = await_descriptor(transfer, POLLIN);
        if (status < 0)
            return status;
        got = read(transfer->fd, chunk->data + chunk->size, transfer->chunk_size - chunk->size);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return error_errno(&transfer->client->error, "cannot read");
        if (got > 0)
            buffer_resize(chunk, chunk->size + (size_t)got);
    }
    if (transfer->of_blob)
        EVP_DigestUpdate(transfer->digest, chunk->data, chunk->size);
    return 0;
}

static int name_upload(struct chunk_transfer *transfer)
{
    char halves[2][TOKEN_TEXT_SIZE];
    struct error *error = &transfer->client->error;
    if (token_generate(halves[0], error) < 0 || token_generate(halves[1], error) < 0)
        return -error->number;
    return set_field(transfer, "upload", json_sprintf("%s%s", halves[0], halves[1]));
}

static int describe_blob_chunk(struct chunk_transfer *transfer, bool last)
{
    if (transfer->offset == 0 && last)
        return 0;
    int status = transfer->offset == 0 ? name_upload(transfer) : 0;
    if (status == 0)
        status = set_field(transfer, "offset", json_integer((json_int_t)transfer->offset));
    if (status < 0 || !last)
        return status;
    char digest[SHA256_TEXT_SIZE];
    finish_digest(transfer, digest);
    status = set_field(transfer, "sha256", json_string(digest));
    return status < 0 ? status : set_field(transfer, "last", json_true());
}

/*
 * A file's chunks are a session's jobs, which run in order. The first replaces the file, and only the last
 * has the mode, which may forbid writing.
 */
static int describe_file_chunk(struct chunk_transfer *transfer, bool last)
{
    int status = 0;
    if (transfer->offset > 0)
        status = set_field(transfer, "offset", json_integer((json_int_t)transfer->offset));
    if (status == 0 && transfer->mode)
        status = set_field(transfer, "mode", last ? json_incref(transfer->mode) : json_string("600"));
    return status;
}

static int send_chunk(struct chunk_transfer *transfer, bool last)
{
    int status =
        transfer->of_blob ? describe_blob_chunk(transfer, last) : describe_file_chunk(transfer, last);
    if (status == 0)
        status = set_field(transfer, "content_base64", json_base64(buffer_slice(&transfer->chunk)));
    return status < 0 ? status : send_job(transfer);
}

/* Receives until at most `most` jobs are left. Returns 1 if all were "ok". */
static int drain_to(struct chunk_transfer *transfer, size_t most)
{
    int status = 1;
    while (status > 0 && transfer->in_flight > most)
        status = receive_oldest(transfer);
    return status;
}

/* A blob's chunks may reach different workers in any order, so the last chunk waits for all the others. */
static int send_all(struct chunk_transfer *transfer)
{
    transfer->mode = json_incref(json_member(transfer->job, "mode"));
    for (bool last = false; !last;) {
        int status = read_chunk(transfer);
        if (status < 0)
            return status;
        last = transfer->chunk.size < transfer->chunk_size;
        /* The first chunk goes alone, so that a refusal costs only one. */
        status = drain_to(transfer, last || !transfer->latest ? 0 : TRANSFER_WINDOW - 1);
        if (status <= 0)
            return status;
        transfer->bytes_done = transfer->offset - transfer->in_flight * transfer->chunk_size;
        status = send_chunk(transfer, last);
        if (status < 0)
            return status;
    }
    return drain_to(transfer, 0);
}

int sandq_upload(sandq_client *client, const char *job, size_t size, int fd,
                 sandq_progress_function *progress, void *context, sandq_result **result)
{
    CLEANUP(transfer_release)
    struct chunk_transfer transfer = {.client = client, .fd = fd, .progress = progress, .context = context};
    if (transfer_open(&transfer, (struct slice){job, size}, "blob.put", "file.write") < 0 ||
        send_all(&transfer) < 0)
        return -client->error.number;
    *result = TAKE_PTR(transfer.latest);
    return 0;
}

/* Downloads. */

/*
 * The first chunk is requested alone. Its result gives the size of a chunk and of the whole, so the others
 * can be requested ahead. The download ends at that size, even if the file keeps growing.
 */
static int request_ahead(struct chunk_transfer *transfer)
{
    int status = 0;
    while (status == 0 && (transfer->in_flight == 0 ||
                           (transfer->in_flight < TRANSFER_WINDOW && transfer->offset < transfer->size))) {
        status = set_field(transfer, "offset", json_integer((json_int_t)transfer->offset));
        if (status == 0)
            status = set_field(transfer, "length", json_integer((json_int_t)transfer->chunk_size));
        if (status == 0)
            status = send_job(transfer);
        transfer->offset += transfer->chunk_size;
    }
    return status;
}

/* A pipe without a reader must not raise SIGPIPE in the caller's process. */
static ssize_t write_without_signal(int fd, struct slice bytes)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t written = write(fd, bytes.data, bytes.size);
    int number = errno;
    if (written < (ssize_t)bytes.size && !sigismember(&before, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = number;
    return written;
}

static int write_chunk(struct chunk_transfer *transfer)
{
    for (struct slice left = buffer_slice(&transfer->chunk); left.size > 0;) {
        int status = await_descriptor(transfer, POLLOUT);
        if (status < 0)
            return status;
        ssize_t written = write_without_signal(transfer->fd, left);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return error_errno(&transfer->client->error, "cannot write");
        if (written > 0)
            left = slice_skip(left, (size_t)written);
    }
    if (transfer->of_blob)
        EVP_DigestUpdate(transfer->digest, transfer->chunk.data, transfer->chunk.size);
    transfer->bytes_done += transfer->chunk.size;
    return 0;
}

static int take_chunk(struct chunk_transfer *transfer)
{
    struct buffer *chunk = &transfer->chunk;
    struct slice encoded = json_slice(result_data(transfer->latest, "content_base64"));
    bool at_end = json_is_true(result_data(transfer->latest, "eof"));
    buffer_resize(chunk, 0);
    if (!encoded.data || !base64_decode(chunk, encoded) || chunk->size > transfer->chunk_size ||
        (chunk->size == 0 && !at_end))
        return error_set(&transfer->client->error, EPROTO, "a read was answered with no usable content");

    int64_t told_size = json_int64(result_data(transfer->latest, "size"), 0);
    if (transfer->bytes_done == 0 && told_size >= (int64_t)chunk->size)
        transfer->size = (uint64_t)told_size;
    int status = write_chunk(transfer);
    transfer->ended = at_end || (transfer->size > 0 && transfer->bytes_done >= transfer->size);

    /* A record holds less than was requested, so the chunks in flight would leave gaps. */
    if (chunk->size < transfer->chunk_size) {
        abandon_window(transfer);
        transfer->chunk_size = chunk->size - chunk->size / 64; /* the other fields vary in size */
        transfer->offset = transfer->bytes_done;
    }
    return status;
}

static int check_digest(struct chunk_transfer *transfer)
{
    char digest[SHA256_TEXT_SIZE], name[sizeof BLOB_PREFIX + SHA256_TEXT_SIZE];
    finish_digest(transfer, digest);
    snprintf(name, sizeof name, BLOB_PREFIX "%s", digest);
    const char *wanted = json_member_string(transfer->job, "blob");
    if (wanted && strcasecmp(wanted, name) != 0)
        return error_set(&transfer->client->error, EBADMSG, "the blob %s came back as %s", wanted, name);
    return 0;
}

static int receive_all(struct chunk_transfer *transfer)
{
    while (!transfer->ended) {
        int status = request_ahead(transfer);
        if (status == 0)
            status = receive_oldest(transfer);
        if (status <= 0 || (status = take_chunk(transfer)) < 0)
            return status;
    }
    return transfer->of_blob ? check_digest(transfer) : 0;
}

int sandq_download(sandq_client *client, const char *job, size_t size, int fd,
                   sandq_progress_function *progress, void *context, sandq_result **result)
{
    CLEANUP(transfer_release)
    struct chunk_transfer transfer = {.client = client, .fd = fd, .progress = progress, .context = context};
    if (transfer_open(&transfer, (struct slice){job, size}, "blob.get", "file.read") < 0 ||
        receive_all(&transfer) < 0)
        return -client->error.number;
    *result = TAKE_PTR(transfer.latest);
    return 0;
}
