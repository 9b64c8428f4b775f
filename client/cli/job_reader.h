/* The pieces of a file of jobs, read as they come and in bounded memory: the decoder, then the splitter. */
#pragma once

#include "client/cli/splitter.h"
#include "common/base/decoder.h"

struct job_reader {
    int fd;
    const char *name;
    struct decoder decoder;
    struct splitter splitter;
    struct slice unsplit;
    bool ended;
    off_t bytes_read, file_size; /* the size is 0 unless it is a regular file */
};

/* "-" is stdin. Close it also after a failure. */
int job_reader_open(struct job_reader *reader, const char *path, size_t max_job_size, struct error *error);
void job_reader_close(struct job_reader *reader);

/*
 * Never blocks. Returns 1 with a piece, which is valid until the next call. Returns 0 if it has `ended`, or
 * else when `fd` must become readable first. A failure ends it too.
 */
int job_reader_next(struct job_reader *reader, const struct piece **piece, struct error *error);

/* How much of the input has been read, up to 1; 0 where that is not known. */
double job_reader_share(const struct job_reader *reader);
