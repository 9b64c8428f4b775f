/*
 * Passes stdin on to a job that was sent before its input was known. The job has a `stdin_process`, so it
 * must be in a session, and gets the input through process.write.
 */
#pragma once

#include "client/cli/request/request.h"

enum late_input_state {
    LATE_INPUT_SILENT,  /* no input has come yet */
    LATE_INPUT_WAITING, /* for the program to start, or to read what it has */
    LATE_INPUT_ASKING,  /* an empty write is checking whether the wait is over */
    LATE_INPUT_OPEN,
    LATE_INPUT_SENDING,
    LATE_INPUT_ENDED,
};

/* Start zeroed. */
struct late_input {
    struct cli_request *request;
    enum late_input_state state;
    double ask_at_ms;
    bool is_closing;
    bool destroys_session; /* set by the caller, to queue session.destroy behind the job */
    struct error failure;  /* its number is 0 unless some input was lost */
};

/* Gives the invocation's job a `stdin_process`, and passes stdin on while the request waits. */
int late_input_attach(struct late_input *input, struct cli_request *request, struct error *error);

/* Call this once the job has its result. If input was lost, it prints that and returns false. */
bool late_input_finish(struct late_input *input);
