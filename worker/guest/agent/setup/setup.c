/*
 * The native runtime leaves nothing to do. An engine starts the agent as root, with arguments (see launch.h).
 *
 * An engine resolves a subpath by name, so another sandbox could swap in a link at that moment. Hence the
 * whole volume is mounted too, where only the agent can look, and no subprocess runs unless the folder that
 * was mounted is the very one that the agent finds beneath the volume.
 */
#include "worker/guest/agent/setup/setup.h"

#include "worker/guest/agent/setup/folders.h"
#include "worker/guest/agent/setup/host_mounts.h"
#include "worker/guest/agent/usage/counters.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/channel/messages.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/confine/inherited_fds.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    USUAL_FILES = 4096,
    MOST_FILES = 16384,
};

static char **arguments; /* the agent's: pairs of a word and a value */

static bool is(const char *argument, const char *word)
{
    return strcmp(argument, word) == 0;
}

static const char *value_of(const char *word)
{
    for (char **pair = arguments; pair[0] && pair[1]; pair += 2)
        if (is(pair[0], word))
            return pair[1];
    return "";
}

static bool is_check_only(void)
{
    return is(value_of(AGENT_ARG_MODE), AGENT_MODE_CHECK);
}

static const char *in_own_folder(const char *folder, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s/%s", value_of(AGENT_ARG_OWN), folder, name);
    return path;
}

/* This step comes first, while the descriptors' numbers are free. */
static int open_agent_files(struct error *error)
{
    char filter[PATH_MAX];
    in_own_folder(AGENT_OWN_FILES, value_of(AGENT_ARG_FILTER), filter);
    if (inherited_fd_open(AGENT_FD_CODE_DIR, AGENT_CODE_DIR, O_PATH | O_DIRECTORY) < 0 ||
        inherited_fd_open(AGENT_FD_FILTER, filter, O_RDONLY) < 0)
        return error_errno(error, "cannot open the agent's files");
    return 0;
}

static int open_counters(struct error *error)
{
    const char *missing =
        counters_use_own_cgroup() ? NULL : "the container cannot read its cgroup's counters, so cpu_ms";
    if (*value_of(AGENT_ARG_GVISOR)) {
        char path[PATH_MAX];
        if (gvisor_set_up(in_own_folder(AGENT_OWN_CGROUPS, "", path), error) < 0)
            return -error->number;
        missing = gvisor_has_host_cgroup() ? NULL : "gVisor has no cgroup on the host, so cpus, cpu_ms";
    }
    if (missing && !*value_of(AGENT_ARG_UNMETERED))
        return error_set(error, ENOTSUP,
                         "%s and memory_mib would not be enforced; pass --allow-unenforced to go on",
                         missing);
    return 0;
}

/* `mounted` is NULL in AGENT_MODE_CHECK. */
static int check_subpath(int number, const char *subpath, const char *mounted, struct error *error)
{
    char name[16], path[PATH_MAX];
    snprintf(name, sizeof name, "%d", number);
    AUTO_CLOSE int volume =
        open(in_own_folder(AGENT_OWN_VOLUMES, name, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (volume < 0 || chmod(in_own_folder(AGENT_OWN_VOLUMES, "", path), 0700) < 0)
        return error_errno(error, "cannot open the volume");
    AUTO_CLOSE int folder = folders_open_beneath(volume, subpath, error);
    if (folder < 0 || !mounted)
        return MIN(folder, 0);

    struct stat wanted, found;
    if (fstat(folder, &wanted) < 0 || lstat(mounted, &found) < 0)
        return error_errno(error, "cannot look at %s", mounted);
    if (wanted.st_dev != found.st_dev || wanted.st_ino != found.st_ino)
        return error_set(error, EXDEV, "%s changed while it was being mounted", subpath);
    return 0;
}

static int check_mounts(struct error *error)
{
    const char *mounted = NULL;
    int subpaths = 0;
    for (char **pair = arguments; pair[0] && pair[1]; pair += 2) {
        if (is(pair[0], AGENT_ARG_MOUNT)) {
            mounted = is_check_only() ? NULL : pair[1];
            if (folders_refuse_links(pair[1], error) < 0)
                return -error->number;
        } else if (is(pair[0], AGENT_ARG_SUBPATH) && check_subpath(subpaths++, pair[1], mounted, error) < 0) {
            return -error->number;
        }
    }
    return 0;
}

/* Through a link of the image's, one mount could end up in another. */
static int check_image(struct error *error)
{
    static const char *const folders[] = {AGENT_CODE_DIR, AGENT_DISK_DIR, AGENT_BUNDLE_DIR, SANDBOX_HOME,
                                          "/etc/passwd",  "/etc/group",   "/etc/hosts"};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (folders_refuse_links(folders[i], error) < 0)
            return error_wrap(error, "in this image");
    return 0;
}

static int check_workdir(struct error *error)
{
    return folders_refuse_links(value_of(AGENT_ARG_WORKDIR), error);
}

static int adopt_disk(struct error *error)
{
    for (char **disk = arguments; disk[0] && disk[1]; disk += 2) {
        if (!is(disk[0], AGENT_ARG_DISK))
            continue;
        if (folders_adopt_tmpfs(disk[1], true, error) < 0)
            return -error->number;
        for (char **mount = arguments; mount[0] && mount[1]; mount += 2)
            if (is(mount[0], AGENT_ARG_MOUNT))
                folders_chown_parents(disk[1], mount[1]);
    }
    /* Where the image has a link there, the session goes without bundles. */
    const char *bundles = value_of(AGENT_ARG_BUNDLES);
    if (*bundles && folders_refuse_links(bundles, error) == 0 &&
        folders_adopt_tmpfs(bundles, false, error) < 0)
        return -error->number;
    return folders_adopt_tmpfs(AGENT_CODE_DIR, false, error);
}

/* A read-only root has the agent volume's passwd and group mounted on it. A writable root gets copies. */
static int adopt_root(struct error *error)
{
    char path[PATH_MAX];
    if (!is(value_of(AGENT_ARG_MODE), AGENT_MODE_WRITABLE))
        return 0;
    if (folders_replace_file("/etc/passwd", in_own_folder(AGENT_OWN_FILES, "passwd", path), error) < 0 ||
        folders_replace_file("/etc/group", in_own_folder(AGENT_OWN_FILES, "group", path), error) < 0)
        return -error->number;
    return folders_chown_root(arguments, error); /* the arguments name every mount */
}

static int enter_workdir(struct error *error)
{
    return folders_enter(value_of(AGENT_ARG_WORKDIR), error);
}

/* gVisor refuses to set the limits on priorities, and starts with them at 0. */
static int set_to_zero(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_max == 0
               ? 0
               : setrlimit(resource, &(struct rlimit){0, 0});
}

static int limit_resources(struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_errno(error, "cannot read a resource limit");
    files = (struct rlimit){MIN(files.rlim_max, USUAL_FILES), MIN(files.rlim_max, MOST_FILES)};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || set_to_zero(RLIMIT_CORE) < 0 ||
        set_to_zero(RLIMIT_RTPRIO) < 0 || set_to_zero(RLIMIT_NICE) < 0)
        return error_errno(error, "cannot set a resource limit");
    return 0;
}

/* The agent keeps only what it needs to start a subprocess as the user, and to kill it. */
static int drop_privileges(struct error *error)
{
    const uint32_t kept = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_KILL);
    if (confine_drop_bounding_set() < 0 || setgroups(0, NULL) < 0 || confine_set_capabilities(kept, 0) < 0)
        return error_errno(error, "cannot drop the agent's privileges");

    char path[PATH_MAX];
    AUTO_CLOSE int filter =
        open(in_own_folder(AGENT_OWN_FILES, AGENT_ALLOW_LIST_FILE, path), O_RDONLY | O_CLOEXEC);
    if (filter < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || confine_load_filter(filter) < 0)
        return error_errno(error, "cannot load the seccomp filter");
    return 0;
}

struct setup_step {
    int (*run)(struct error *error);
    enum frame_type refusal;
};

static const struct setup_step check_only_steps[] = {
    {check_image, FRAME_BAD_VOLUME},
    {check_mounts, FRAME_BAD_VOLUME},
    {0},
};

/* The checks come before the first change of owner, which must never reach a folder of the host's. */
static const struct setup_step sandbox_steps[] = {
    {open_agent_files, FRAME_FATAL},    {open_counters, FRAME_FATAL},
    {check_mounts, FRAME_BAD_VOLUME},   {check_workdir, FRAME_BAD_WORKDIR},
    {adopt_disk, FRAME_FATAL},          {adopt_root, FRAME_FATAL},
    {enter_workdir, FRAME_BAD_WORKDIR}, {limit_resources, FRAME_FATAL},
    {drop_privileges, FRAME_FATAL},     {0},
};

static bool refuse_host_mounts(struct channel *channel)
{
    if (!*value_of(AGENT_ARG_PODMAN))
        return false;
    AUTO_BUFFER struct buffer paths = {0};
    static const char failure[] = "cannot list the container's mounts";
    if (host_mounts_list(arguments, value_of(AGENT_ARG_OWN), &paths) < 0)
        channel_queue(channel, FRAME_FATAL, STREAM_SANDBOX, failure, strlen(failure));
    else if (paths.size > 0)
        channel_queue(channel, FRAME_HOST_MOUNTS, STREAM_SANDBOX, paths.data, paths.size);
    else
        return false;
    return true;
}

bool setup_sandbox(char **argv, struct channel *channel)
{
    arguments = argv;
    if (!*value_of(AGENT_ARG_MODE))
        return true;
    for (const struct setup_step *step = is_check_only() ? check_only_steps : sandbox_steps; step->run;
         step++) {
        struct error error;
        if (step->run(&error) < 0) {
            channel_queue(channel, step->refusal, STREAM_SANDBOX, error.message, strlen(error.message));
            return false;
        }
    }
    return !refuse_host_mounts(channel);
}
