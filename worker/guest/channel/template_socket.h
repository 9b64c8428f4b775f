/*
 * How an agent gets a process from the template (docs/internals/sandboxes.md).
 *
 * The agents of one tenant share a template socket. One packet stays unread on their side: the template's
 * environment. While the socket has no template, the supervisor drops each fork request, and starts one.
 *
 *   agent, on the template socket:  a fork request, with the descriptors of enum fork_request_fd
 *   template, on the reply socket:  a pid_t, of a new child of the agent
 *   agent, on the reply socket:     struct warm_job_spec
 *   child, on the reply socket:     one byte, just before it runs the job's code
 *
 * Only the child reads the reply socket, so the template never sees anything of a job.
 */
#pragma once

#include "worker/guest/channel/launch.h"
#include "worker/guest/channel/packet.h"

#include <stdint.h>
#include <sys/resource.h>

/* The template's command and working directory, which a job must match. */
#define WARM_PROGRAM "python3"
#define WARM_SCRIPT AGENT_CODE_DIR "/main.py"
#define WARM_WORKDIR "/workspace"

enum {
    WARM_MAX_ENV_BYTES = 1024,
    WARM_MAX_ARGUMENT_BYTES = 16384,
};

enum fork_request_fd {
    FORK_FD_REPLY,
    FORK_FD_AGENT,  /* a pidfd */
    FORK_FD_CGROUP, /* v2 only */
    FORK_FD_COUNT,
};

/* It comes with standard input, output and error, the output ring, and then the inherited descriptors. */
struct warm_job_spec {
    int64_t memory_bytes;
    struct rlimit limits[RLIMIT_NLIMITS];
    uint32_t inherited_fds;                  /* a bit for each enum agent_fd that comes with it */
    char arguments[WARM_MAX_ARGUMENT_BYTES]; /* each with its NUL; the packet ends where they do */
};
