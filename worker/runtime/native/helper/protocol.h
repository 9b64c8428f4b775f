/*
 * The helper is the process that does all that blocks for the worker: cloning, mounting, and making and
 * removing cgroups. When its socket closes, as when the worker is killed, it removes every sandbox.
 *
 * It is a separate program, embedded in the worker. Every sandbox starts as a copy of it, and a copy of the
 * worker, with its dozens of libraries, would take much longer to make and to discard.
 *
 * This is what the two say to each other, with one message in each packet.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "worker/guest/channel/packet.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/native/cgroups/tenant_cgroups.h"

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

enum helper_argument {
    HELPER_ARGUMENT_SOCKET = 1,
    HELPER_ARGUMENT_PRELOAD, /* the modules, with commas between them */
    HELPER_ARGUMENT_PATHS,   /* each worker cgroup's parent_path, then the folders of CDI specs */
};

enum helper_request_kind {
    REQUEST_CREATE, /* comes with the agent's end of the channel, where a failure is reported */
    REQUEST_UPDATE, /* gets a reply */
    REQUEST_DESTROY,
    REQUEST_RESTRAIN, /* see tenant_cgroups_restrain() */
};

struct helper_request {
    enum helper_request_kind kind;
    uint64_t number;          /* of the sandbox */
    struct sandbox_spec spec; /* its strings follow in the same packet; REQUEST_UPDATE uses only its limits */
    size_t gpu_count;
    struct {
        char tenant[TENANT_CGROUP_NAME_SIZE];
        int64_t total;
    } restraint;
};

/* The request's spec points into this struct. Its `image` is a folder, or NULL for the host image. */
struct received_request {
    struct helper_request request;
    char text[REQUEST_MAX_TEXT]; /* the packet ends here at the latest */
    struct mount_spec mounts[REQUEST_MAX_MOUNTS];
    const char *gpus[REQUEST_MAX_GPUS + 1];
};

/* The first reply has the number 0, and says whether the helper is ready. */
struct helper_reply {
    uint64_t number;
    struct error failure; /* zeroed on success */
};

/* Fills in a REQUEST_CREATE and its strings. `image_dir` is NULL for the host image. */
int helper_request_describe(struct helper_request *request, struct buffer *text,
                            const struct sandbox_spec *spec, const char *image_dir, struct error *error);

/* Replaces every pointer of a REQUEST_CREATE's spec, since they came from the worker's memory. */
void helper_request_unpack(struct received_request *received);
