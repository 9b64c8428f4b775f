#include "client/cli/batch/job_reader.h"

#include "common/base/utf8.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum {
    READ_STEP = 65536,
};

int job_reader_open(struct job_reader *reader, const char *path, size_t max_job_size, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    *reader = (struct job_reader){
        .fd =
            is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY),
        .name = is_stdin ? "stdin" : path,
        .splitter = {.max_size = max_job_size},
    };
    struct stat status;
    if (reader->fd < 0 || fstat(reader->fd, &status) < 0)
        return error_errno(error, "cannot open %s", reader->name);
    reader->file_size = S_ISREG(status.st_mode) ? status.st_size : 0;
    return 0;
}

void job_reader_close(struct job_reader *reader)
{
    close_at(&reader->fd);
    decoder_release(&reader->decoder);
    splitter_release(&reader->splitter);
}

/* Returns 1 after input or its end. Stdin is polled, since O_NONBLOCK would affect other processes. */
static int read_if_ready(struct job_reader *reader, struct error *error)
{
    if (poll(&(struct pollfd){.fd = reader->fd, .events = POLLIN}, 1, 0) <= 0)
        return 0;
    char bytes[READ_STEP];
    ssize_t got = read(reader->fd, bytes, sizeof bytes);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : error_set(error, errno, "%s", strerror(errno));
    reader->bytes_read += got;
    decoder_feed(&reader->decoder, (struct slice){bytes, (size_t)got});
    return 1;
}

/* Returns 1 if it made progress. */
static int refill(struct job_reader *reader, struct error *error)
{
    int status = decoder_next(&reader->decoder, &reader->unsplit, error);
    if (status == DECODED_NEEDS_INPUT)
        return read_if_ready(reader, error);
    reader->text_ended = status == DECODED_END;
    return status < 0 ? status : 1;
}

/* An archive, or UTF-16 without its mark, deserves one message rather than a rejection for each line. */
static bool is_binary(struct slice first_piece)
{
    const unsigned char *bytes = (const unsigned char *)first_piece.data;
    if (first_piece.size < 2 || (bytes[0] == '{' && bytes[1] != '\0'))
        return false;
    for (size_t i = 0; i < first_piece.size; i++)
        if (iscntrl(bytes[i]) && !isspace(bytes[i]) && bytes[i] != '\033') /* a log line may have colours */
            return true;
    return utf8_valid_size(first_piece) < 2;
}

int job_reader_next(struct job_reader *reader, const struct piece **piece, struct error *error)
{
    while (!reader->ended) {
        int status = reader->unsplit.size > 0 || reader->text_ended ? 1 : refill(reader, error);
        if (status == 0)
            return 0;
        if (status < 0) {
            reader->ended = true;
            return error_wrap(error, "cannot read %s", reader->name);
        }
        struct splitter *splitter = &reader->splitter;
        const struct piece *next =
            reader->text_ended ? splitter_finish(splitter) : splitter_feed(splitter, &reader->unsplit);
        reader->ended = reader->text_ended && !next;
        if (next && !TAKE_AND_LEAVE(reader->has_given_piece, true) && is_binary(buffer_slice(&next->text))) {
            reader->ended = true;
            return error_set(error, EINVAL,
                             "cannot read %s: it is not text. Of compressed files only gzip is read, and "
                             "UTF-16 and UTF-32 need a byte-order mark",
                             reader->name);
        }
        if (next) {
            *piece = next;
            return next->text.failed ? error_no_memory(error) : 1;
        }
    }
    return 0;
}

double job_reader_share(const struct job_reader *reader)
{
    if (reader->text_ended || reader->ended)
        return 1;
    return reader->bytes_read < reader->file_size ? (double)reader->bytes_read / (double)reader->file_size
                                                  : 0;
}
