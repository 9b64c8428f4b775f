/* Carries input from the worker to one of a subprocess's descriptors, and gives the worker credit for it. */
#pragma once

#include "worker/guest/channel/channel.h"

struct input_pipe {
    struct channel *channel;
    uint32_t credit_type, stream;
    int fd; /* owned; while it is -1, input is dropped */
    struct buffer pending;
    size_t written;
    size_t owed;
    bool ended;
};

/* False if memory has run out. */
bool input_pipe_receive(struct input_pipe *input, struct slice bytes);

/* Gives credit for bytes that did not go through the pipe. */
void input_pipe_give_credit(struct input_pipe *input, size_t size);

/* Closes the descriptor once all is written. */
void input_pipe_end(struct input_pipe *input);

/* Makes one write(). */
void input_pipe_feed(struct input_pipe *input);

/* Drops what is pending, and closes the descriptor now. */
void input_pipe_close(struct input_pipe *input);

/* Opens a new writer for the pipe of `reader_fd`, so that the reader can get another end of file. */
void input_pipe_reopen(struct input_pipe *input, int reader_fd);

/* Opens the pipe of `fd` again, in non-blocking mode. */
int input_pipe_open_again(int fd, int access);
