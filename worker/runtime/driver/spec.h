/* What a sandbox is made with. A call that takes a spec only borrows it and its strings. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/guest/channel/launch.h"

#include <string.h>

#define DEFAULT_WORKDIR "/workspace"
#define SANDBOX_SHM_DIR "/dev/shm"

#define SANDBOX_PASSWD_FILE \
    "root:x:0:0::/root:/bin/sh\n" SANDBOX_PASSWD_LINE "nobody:x:65534:65534::/nonexistent:/bin/false\n"
#define SANDBOX_GROUP_FILE "root:x:0:\n" SANDBOX_GROUP_LINE "nogroup:x:65534:\n"
_Static_assert(SANDBOX_UID == 1000, "the lines of passwd and group have this number");

/* A volume: a host folder in the sandbox. */
struct mount_spec {
    const char *host_dir; /* the operator's: absolute, and on the engine's host where there is one */
    const char *subpath;  /* the job's, or NULL: relative and without "..", but its links may lead anywhere */
    const char *path;     /* in the sandbox: absolute and normalised */
    bool read_only;
};

struct sandbox_spec {
    struct limits limits; /* memory, CPUs, processes and disk */
    const char *workdir;  /* absolute and normalised; made, writable and empty, unless a mount holds it */
    const char *image;    /* NULL for the runtime's default */
    bool never_pull;      /* an image that is not there already is unavailable */
    bool writable_root;
    int64_t shm_mib;
    const struct mount_spec *mounts; /* parents first */
    size_t mount_count;
    const char *const *gpus; /* indexes or CDI names; NULL-terminated, or NULL */
    bool is_stateless;       /* it serves one job, so a runtime may have made it ahead of need */
    bool has_tunnels;        /* to an endpoint or the proxy, so it gets `tunnel_sysctls` */
    const char *tenant;      /* the SHA-256 of its tenant's name, as text; NULL if it runs nobody's job */
};

/*
 * A program's own end of a tunnel is out of the agent's reach, and the kernel would let it hold megabytes.
 * These bound every TCP socket of the sandbox, so one that has no tunnels keeps the usual buffers.
 */
static const struct sysctl {
    const char *name, *value;
} tunnel_sysctls[] = {
    {"net.ipv4.tcp_notsent_lowat", "65536"},
    {"net.ipv4.tcp_rmem", "4096 131072 262144"},
};

/* A session gets AGENT_BUNDLE_DIR, unless that folder is its working directory or a volume. */
static inline bool spec_has_bundles(const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++)
        if (strcmp(spec->mounts[i].path, AGENT_BUNDLE_DIR) == 0)
            return false;
    return !spec->is_stateless && strcmp(spec->workdir, AGENT_BUNDLE_DIR) != 0;
}
