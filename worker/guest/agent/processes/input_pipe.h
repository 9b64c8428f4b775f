/* Carries input from the worker to one of a subprocess's descriptors, and gives the worker credit for it. */
#pragma once

#include "worker/guest/channel/channel.h"

struct inlet {
    struct channel *channel;
    uint32_t credit_type, stream;
    int fd; /* owned; while it is -1, input is dropped */
    struct buffer pending;
    size_t written;
    size_t owed;
    bool ended;
};

/* False for want of memory. */
bool inlet_receive(struct inlet *inlet, struct slice bytes);

/* For bytes that have been taken some other way. */
void inlet_give_credit(struct inlet *inlet, size_t size);

/* Closes the descriptor once all is written. */
void inlet_end(struct inlet *inlet);

/* Writes once. */
void inlet_feed(struct inlet *inlet);

/* Drops what is pending, and closes the descriptor now. */
void inlet_close(struct inlet *inlet);

/* Gives the pipe that `reader_fd` reads a new writer, whose end is a new end of file. */
void inlet_reopen(struct inlet *inlet, int reader_fd);

/* Another opening of the same pipe, which never blocks. */
int inlet_open_pipe(int fd, int access);
