#include "worker/runtime/native/helper/launcher.h"

#include "worker/runtime/driver/seccomp.h"
#include "worker/runtime/native/cgroups/sandbox_cgroup.h"
#include "worker/runtime/native/helper/sandbox_setup.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int launcher_prepare(struct launcher *launcher, const struct cgroup_tree *cgroups,
                     const struct settings *settings, struct error *error)
{
    *launcher = (struct launcher){.cgroups = cgroups, .agents_cgroup_fd = -1};
    const struct worker_cgroup *unified = cgroup_tree_unified(cgroups);
    if (unified) {
        launcher->agents_cgroup_fd = openat(unified->fd, CGROUP_AGENTS, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (launcher->agents_cgroup_fd < 0)
            return error_errno(error, "cannot open the agents' cgroup");
    }

    umask(0);
    if (identity_claim(settings->first_uid, &launcher->identity, error) < 0 ||
        sandbox_cgroup_prepare(cgroups, launcher->identity.agent_uid, error) < 0 ||
        identity_take_rights(&launcher->identity, error) < 0 ||
        rootfs_planner_open(&launcher->planner, &launcher->identity, settings, error) < 0 ||
        helper_root_enter(&launcher->root, error) < 0 ||
        (launcher->seccomp_fd = seccomp_export_layer(SECCOMP_SUBPROCESS, error)) < 0 ||
        (launcher->volume_seccomp_fd = seccomp_export_layer(SECCOMP_VOLUME_SUBPROCESS, error)) < 0 ||
        seccomp_load_allow_list(error) < 0)
        return -error->number;
    template_supervisor_start(&launcher->supervisor, settings, &launcher->root, &launcher->identity, cgroups);
    return 0;
}

/* Like fork(). Only v2 needs clone3, which some outer sandboxes refuse. */
static pid_t clone_first_process(int cgroup_fd)
{
    const uint64_t namespaces = CLONE_NEWUSER | CLONE_NEWPID;
    if (cgroup_fd < 0)
        return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
    struct clone_args arguments = {
        .flags = namespaces | CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)cgroup_fd,
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/*
 * Per-user quotas, such as inotify instances, are charged to the user who made the user namespace. That must
 * be the sandbox's own user, or one job could use up root's quota for the whole machine.
 */
static pid_t clone_as(const struct launcher *launcher, uid_t owner)
{
    if (launcher->identity.rootless)
        return clone_first_process(launcher->agents_cgroup_fd);
    if (seteuid(owner) < 0)
        return -1;
    pid_t pid = clone_first_process(launcher->agents_cgroup_fd);
    if (pid != 0 && seteuid(0) < 0)
        abort();
    return pid;
}

static void close_setup(struct sandbox_setup *setup)
{
    for (int i = AGENT_FD_CGROUP; i < AGENT_FD_END; i++)
        close_at(&setup->fds[i]);
    close_at(&setup->mapped_fd);
    close_at(&setup->plan.lower_fd);
    detached_mounts_release(&setup->plan.mounts);
}

int launcher_start(struct launcher *launcher, const struct sandbox_launch *launch, pid_t *pid,
                   enum frame_type *refusal, struct error *error)
{
    const struct identity *identity = &launcher->identity;
    CLEANUP(close_setup)
    struct sandbox_setup setup = {
        .plan = {.root = &launcher->root, .spec = launch->spec, .lower_fd = -1, .host_layer_fd = -1},
        .rootless = identity->rootless,
        .mapped_fd = -1,
        .channel_fd = launch->channel_fd,
        .fds = {[0 ... AGENT_FD_END - 1] = -1},
    };
    if (rootfs_plan_complete(&launcher->planner, &setup.plan, launch->job_uid, refusal, error) < 0)
        return -error->number;
    setup.fds[AGENT_FD_FILTER] = detached_mounts_have(&setup.plan.mounts, ACCESS_WRITABLE)
                                     ? launcher->volume_seccomp_fd
                                     : launcher->seccomp_fd;
    setup.fds[AGENT_FD_WARM] = template_supervisor_socket_for(&launcher->supervisor, &setup.plan);
    if (sandbox_cgroup_create(launcher->cgroups, launch->name, launch->reused, &launch->spec->limits,
                              identity->agent_uid, setup.fds, error) < 0)
        return -error->number;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    setup.mapped_fd = ends[0];
    AUTO_CLOSE int announce_fd = ends[1];

    pid_t child = clone_as(launcher, launch->job_uid);
    if (child < 0)
        return error_errno(error, "cannot make a user and a PID namespace");
    if (child == 0) {
        close(announce_fd);
        sandbox_setup_main(&setup);
    }

    *pid = child;
    if (identity_map(identity, child, launch->job_uid, error) < 0) {
        kill(child, SIGKILL);
        return -error->number;
    }
    return write(announce_fd, "", 1) < 0 ? error_errno(error, "cannot write to a pipe") : 0;
}
