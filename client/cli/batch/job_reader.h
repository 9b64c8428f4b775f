/* Reads a file of jobs as it arrives, in bounded memory, through the decoder and the splitter. */
#pragma once

#include "client/cli/batch/splitter.h"
#include "common/base/decoder.h"

struct job_reader {
    int fd;
    const char *name;
    struct decoder decoder;
    struct splitter splitter;
    struct slice unsplit;
    bool has_given_piece, text_ended, ended;
    off_t bytes_read, file_size; /* the size is 0 unless the input is a regular file */
};

/* A `path` of "-" is stdin. Close the reader even if this fails. */
int job_reader_open(struct job_reader *reader, const char *path, size_t max_job_size, struct error *error);
void job_reader_close(struct job_reader *reader);

/*
 * Never blocks. Returns 1 with a piece, which is valid until the next call. Returns 0 if the reader has
 * `ended`, or if `fd` must become readable first. A failure also sets `ended`.
 */
int job_reader_next(struct job_reader *reader, const struct piece **piece, struct error *error);

/* Returns the fraction of the input that has been read, or 0 if that is not known. */
double job_reader_share(const struct job_reader *reader);
