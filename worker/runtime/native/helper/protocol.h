/*
 * The helper: a process that does all that blocks (cloning, mounting, making and removing cgroups) on the
 * worker's orders. When its socket closes, also because the worker was killed, it clears everything away.
 *
 * It is a program of its own, embedded in the worker. Every sandbox starts as a copy of it, and a copy of the
 * worker, with its dozens of libraries, takes much longer to make and to discard.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/cgroups/tree.h"

#define HELPER_NAME "sandq-helper"

enum {
    REQUEST_MAX_TEXT = 64 << 10, /* well within a socket's default buffer */
    REQUEST_MAX_MOUNTS = 128,
    REQUEST_MAX_GPUS = 64,
};

/* The worker's first packet. The helper inherits the descriptors, and gets the strings as arguments. */
struct helper_config {
    struct cgroup_tree cgroups;
    int64_t first_uid, warm_templates, warm_mib;
    int log_level, log_format;
};

/* Its first packet is the struct cgroup_tree, whose descriptors it inherits. The rest comes as arguments. */
enum helper_argument {
    HELPER_ARGUMENT_SOCKET = 1,
    HELPER_ARGUMENT_PRELOAD, /* the modules, with commas between them */
    HELPER_ARGUMENT_PATHS,   /* each home's parent_path, then the folders of CDI specs */
};

enum helper_request_kind {
    REQUEST_CREATE, /* comes with the agent's end of the channel, where a failure is reported */
    REQUEST_UPDATE, /* is answered */
    REQUEST_DESTROY,
};

struct helper_request {
    enum helper_request_kind kind;
    uint64_t number;          /* of the sandbox */
    struct sandbox_spec spec; /* its strings follow in the same packet; REQUEST_UPDATE uses only its limits */
    size_t gpu_count;
};

/* An order as the helper has it. `spec` points into the rest, and its `image` is a folder, or NULL for host.
 */
struct received_request {
    struct helper_request request;
    struct mount_spec mounts[REQUEST_MAX_MOUNTS];
    const char *gpus[REQUEST_MAX_GPUS + 1];
    char text[REQUEST_MAX_TEXT];
};

/* The first one, for sandbox 0, says whether the helper is ready. */
struct helper_reply {
    uint64_t number;
    struct error failure; /* its number is 0 on success */
};

/* Fills in the part of `request` that is for REQUEST_CREATE. `image_dir` is NULL for the host image. */
int helper_request_describe(struct helper_request *request, struct buffer *text,
                            const struct sandbox_spec *spec, const char *image_dir, struct error *error);

/* With `fd` unless that is -1. Returns 0 or a negative errno. */
int helper_request_send(int socket, const struct helper_request *request, struct slice text, int fd);

/* Returns 0 or a negative errno, which is -EPIPE once the worker has gone. `*fd` is -1 if none came. */
int helper_request_receive(int socket, struct received_request *received, int *fd);
