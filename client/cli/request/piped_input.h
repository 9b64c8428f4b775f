/* Decides how this process's stdin goes to the job, and reads it. */
#pragma once

#include "client/cli/command_line/invocation.h"

enum piped_input_use {
    PIPED_INPUT_UNUSED,
    PIPED_INPUT_WHOLE, /* stdin is read to its end, and the job carries it */
    PIPED_INPUT_LATE,  /* stdin is open but silent, and may stay so for ever */
};

enum piped_input_use piped_input_choose(enum stdin_mode mode);

/* Whether stdin has bytes to read, or has ended. */
bool piped_input_is_ready(void);

/* Fills the empty `input` with what stdin has now, for one process.write. False if stdin has ended. */
bool piped_input_read_available(const struct settings *settings, struct buffer *input);

/* Whether the result of a process.write says that the program has too much input left to read. */
bool piped_input_is_backed_up(const sandq_result *answer);

/* Appends what `fd` gives until it ends, or until `input` has more than `max_size`. */
int piped_input_read(int fd, size_t max_size, struct buffer *input, struct error *error);
