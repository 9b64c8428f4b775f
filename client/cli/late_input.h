/*
 * Passes stdin on to a job that was sent before its input was known. The job has a `stdin_process`, so it
 * must be in a session, and gets the input through process.write.
 */
#pragma once

#include "client/cli/request.h"

enum late_input_state {
    LATE_INPUT_SILENT,  /* nothing has come yet */
    LATE_INPUT_WAITING, /* for the program to start, or to read what it has */
    LATE_INPUT_ASKING,  /* whether it has, with an empty write */
    LATE_INPUT_OPEN,
    LATE_INPUT_SENDING,
    LATE_INPUT_ENDED,
};

/* Zeroed is unused. */
struct late_input {
    struct request *request;
    enum late_input_state state;
    double ask_at_ms;
    bool is_closing;
    bool destroys_session; /* set by the caller: the session's end is to be queued behind the job */
    struct error failure;  /* its number is 0 unless some input was lost */
};

/* Makes the invocation's job one that takes such input, which passes while the request waits for that job. */
int late_input_attach(struct late_input *input, struct request *request, struct error *error);

/* Call once the job has its result. Says so and returns false if some input was lost. */
bool late_input_finish(struct late_input *input);
