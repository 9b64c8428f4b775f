/*
 * The first page is asked for alone. It tells the whole size, and how much the cluster's records hold, and
 * with those the others can be asked for ahead. The size that it tells is where the download ends, so a file
 * that keeps growing does not keep it going.
 */
#include "client/lib/result.h"
#include "client/lib/transfer.h"
#include "common/base/base64.h"
#include "common/json/text.h"

#include <poll.h>
#include <signal.h>

#define BLOB_PREFIX "sha256:"

struct download {
    struct transfer transfer;
    int fd;
    struct buffer page;
    uint64_t asked;
    uint64_t size; /* 0 until it is known: files such as those of /proc never tell */
    bool ended;
};

static void download_release(struct download *download)
{
    transfer_release(&download->transfer);
    buffer_release(&download->page);
}

static int ask_ahead(struct download *download)
{
    struct transfer *transfer = &download->transfer;
    int status = 0;
    while (status == 0 && (transfer->in_flight == 0 ||
                           (transfer->in_flight < TRANSFER_WINDOW && download->asked < download->size))) {
        status = transfer_set(transfer, "offset", json_integer((json_int_t)download->asked));
        if (status == 0)
            status = transfer_set(transfer, "length", json_integer((json_int_t)transfer->chunk_size));
        if (status == 0)
            status = transfer_send(transfer);
        download->asked += transfer->chunk_size;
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

static int write_page(struct download *download)
{
    struct transfer *transfer = &download->transfer;
    for (struct slice left = buffer_slice(&download->page); left.size > 0;) {
        int status = transfer_await_descriptor(transfer, download->fd, POLLOUT);
        if (status < 0)
            return status;
        ssize_t written = write_without_signal(download->fd, left);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return error_errno(&transfer->client->error, "cannot write");
        if (written > 0)
            left = (struct slice){left.data + written, left.size - (size_t)written};
    }
    transfer_add_to_digest(transfer, buffer_slice(&download->page));
    transfer->bytes_done += download->page.size;
    return 0;
}

static int take_page(struct download *download)
{
    struct transfer *transfer = &download->transfer;
    struct buffer *page = &download->page;
    struct slice encoded = json_slice(result_datum(transfer->latest, "content_base64"));
    bool at_end = json_is_true(result_datum(transfer->latest, "eof"));
    buffer_resize(page, 0);
    if (!encoded.data || !base64_decode(page, encoded) || page->size > transfer->chunk_size ||
        (page->size == 0 && !at_end))
        return error_set(&transfer->client->error, EPROTO, "a read was answered with no usable content");

    int64_t told_size = json_int64(result_datum(transfer->latest, "size"), 0);
    if (transfer->bytes_done == 0 && told_size >= (int64_t)page->size)
        download->size = (uint64_t)told_size;
    int status = write_page(download);
    download->ended = at_end || (download->size > 0 && transfer->bytes_done >= download->size);

    /* A record holds less than was asked for, so the pages that are on their way would leave gaps. */
    if (page->size < transfer->chunk_size) {
        transfer_abandon(transfer);
        transfer->chunk_size = page->size - page->size / 64; /* the other fields vary in size */
        download->asked = transfer->bytes_done;
    }
    return status;
}

static int check_digest(struct transfer *transfer)
{
    char digest[SHA256_TEXT_SIZE], name[sizeof BLOB_PREFIX + SHA256_TEXT_SIZE];
    transfer_finish_digest(transfer, digest);
    snprintf(name, sizeof name, BLOB_PREFIX "%s", digest);
    const char *wanted = json_string_value(json_member(transfer->job, "blob"));
    if (wanted && strcasecmp(wanted, name) != 0)
        return error_set(&transfer->client->error, EBADMSG, "the blob %s came back as %s", wanted, name);
    return 0;
}

static int receive_all(struct download *download)
{
    while (!download->ended) {
        int status = ask_ahead(download);
        if (status == 0)
            status = transfer_receive(&download->transfer);
        if (status <= 0 || (status = take_page(download)) < 0)
            return status;
    }
    return download->transfer.of_blob ? check_digest(&download->transfer) : 0;
}

int sandq_download(sandq_client *client, const char *job, size_t size, int fd,
                   sandq_progress_function *progress, void *context, sandq_result **result)
{
    CLEANUP(download_release)
    struct download download = {.transfer = {.client = client, .progress = progress, .context = context},
                                .fd = fd};
    int status = transfer_open(&download.transfer, (struct slice){job, size}, "blob.get", "file.read");
    if (status == 0)
        status = receive_all(&download);
    if (status < 0)
        return status;
    *result = TAKE_PTR(download.transfer.latest);
    return 0;
}
