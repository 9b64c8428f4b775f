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

/* False for want of memory. */
bool input_pipe_receive(struct input_pipe *input, struct slice bytes);

/* For bytes that have been taken some other way. */
void input_pipe_give_credit(struct input_pipe *input, size_t size);

/* Closes the descriptor once all is written. */
void input_pipe_end(struct input_pipe *input);

/* Writes once. */
void input_pipe_feed(struct input_pipe *input);

/* Drops what is pending, and closes the descriptor now. */
void input_pipe_close(struct input_pipe *input);

/* Gives the pipe that `reader_fd` reads a new writer, whose end is a new end of file. */
void input_pipe_reopen(struct input_pipe *input, int reader_fd);

/* Another opening of the same pipe, which never blocks. */
int input_pipe_open_again(int fd, int access);
