/* One template, as the supervisor sees it. template_launch.h says what the two expect of each other. */
#pragma once

#include "common/base/buffer.h"

#include <sys/types.h>

struct template_process {
    pid_t pid;     /* 0 if there is none */
    int status_fd; /* has a byte once the template serves, and is at its end once the template has exited */
    int output_fd;
};

/* Appends the variables that a Python job must have, each with its NUL, to be forked from a template. */
void template_append_environment(struct buffer *environment);

/* `modules` has commas between them. Fails as system calls do. */
int template_process_start(struct template_process *process, int socket_fd, const char *modules);

/* The template's anonymous memory. The pages of Python's files are shared with every other template. */
int64_t template_process_memory_bytes(const struct template_process *process);

/* The time since the template became ready, or last forked a job. */
int64_t template_process_idle_ms(const struct template_process *process);

/* Kills and reaps the template. Returns true, with its last line of output, if it had failed by itself. */
bool template_process_stop(struct template_process *process, struct error *failure);
