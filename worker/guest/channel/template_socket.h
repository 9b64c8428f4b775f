/*
 * How an agent gets a process from the template (docs/warm.md).
 *
 * The door is a socket that the agents of one tenant share. One packet lies unread on their side: the sign,
 * which is the template's environment. While no template serves there, the keeper drops each knock, and
 * starts one.
 *
 *   agent, at the door:     a knock, with the descriptors of enum fork_request_fd
 *   template, on the line:  a pid_t, of a new child of the agent
 *   agent, on the line:     struct warm_job_spec
 *   the child, on the line: one byte, just before it runs the job's code
 *
 * Only that child reads the line, so the template never sees anything of a job.
 */
#pragma once

#include "worker/guest/channel/launch.h"

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* What the template was started as, and so what a job must be. */
#define WARM_PROGRAM "python3"
#define WARM_SCRIPT AGENT_CODE_DIR "/main.py"
#define WARM_WORKDIR "/workspace"

enum {
    WARM_MAX_ENV_BYTES = 1024,
    WARM_MAX_ARGUMENT_BYTES = 16384,
    WARM_MAX_FDS = 16,
};

enum fork_request_fd {
    FORK_FD_REPLY,
    FORK_FD_AGENT,  /* a pidfd */
    FORK_FD_CGROUP, /* v2 only */
    FORK_FD_COUNT,
};

/* Its descriptors are standard input, output and error, the output ring, and then the grants. */
struct warm_job_spec {
    int64_t memory_bytes;
    struct rlimit limits[RLIMIT_NLIMITS];
    uint32_t inherited_fds;                  /* a bit for each enum agent_fd that comes with it */
    char arguments[WARM_MAX_ARGUMENT_BYTES]; /* each with its NUL; the packet ends where they do */
};

struct fd_list {
    int items[WARM_MAX_FDS];
    size_t count;
};

void fd_list_close(struct fd_list *fds);

/* Never blocks. Both fail as system calls do. */
int packet_send(int socket, const void *data, size_t size, const struct fd_list *fds);
ssize_t packet_receive(int socket, void *data, size_t size, struct fd_list *fds);
