#include "worker/runtime/native/warm/supervisor.h"

#include "common/linux/kernel_file.h"
#include "common/log/log.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/confine/confine.h"
#include "worker/runtime/native/warm/template_pool.h"
#include "worker/runtime/native/warm/template_process.h"
#include "worker/runtime/native/warm/template_root.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    HELPER_FD = STDERR_FILENO + 1, /* in the supervisor */
};

static int keep_only_socket(int helper_socket)
{
    if (dup2(helper_socket, HELPER_FD) < 0 || dup2(STDERR_FILENO, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return -1;
    return close_range(HELPER_FD + 1, ~0U, 0);
}

static void supervise(const struct settings *settings, const struct helper_root *root,
                      const struct identity *identity, pid_t helper)
{
    struct error error;
    if (template_root_enter(root, identity, &error) < 0) {
        log_warning(PYTHON_STAYS_COLD "%s", error.message);
        return;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != helper)
        return;
    prctl(PR_SET_NAME, "sandq-keeper");
    template_pool_run(HELPER_FD, settings);
}

/* Appends a template socket that no tenant has yet. Returns false on failure. */
static bool add_socket(struct template_supervisor *supervisor, bool starts_at_once)
{
    if (supervisor->socket_count == SUPERVISOR_MAX_TENANTS)
        close(supervisor->sockets[--supervisor->socket_count].fd);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int agents_side = ends[0], templates_side = ends[1];
    AUTO_BUFFER struct buffer environment = {0};
    template_append_environment(&environment);
    const struct fd_list passed = {{templates_side}, 1};
    if (environment.failed || send(templates_side, environment.data, environment.size, MSG_NOSIGNAL) < 0 ||
        packet_send(supervisor->helper_socket, &starts_at_once, sizeof starts_at_once, &passed) < 0)
        return false;
    supervisor->sockets[supervisor->socket_count++] = (struct tenant_socket){.fd = TAKE_FD(agents_side)};
    return true;
}

static int take_socket(struct template_supervisor *supervisor, const char *tenant)
{
    struct tenant_socket *sockets = supervisor->sockets;
    size_t at = 0;
    while (at < supervisor->socket_count && *sockets[at].tenant && strcmp(sockets[at].tenant, tenant) != 0)
        at++;
    if (at == supervisor->socket_count) {
        if (!add_socket(supervisor, false))
            return -1;
        at = supervisor->socket_count - 1;
    }
    const int fd = sockets[at].fd;
    memmove(sockets + 1, sockets, at * sizeof *sockets);
    sockets[0].fd = fd;
    snprintf(sockets[0].tenant, sizeof sockets[0].tenant, "%s", tenant);
    return fd;
}

static int make_cgroup(const struct worker_cgroup *group)
{
    char path[CGROUP_PATH_SIZE];
    mkdirat(group->fd, worker_cgroup_path(group, CGROUP_TEMPLATES, path), 0755);
    return worker_cgroup_open(group, CGROUP_TEMPLATES, &(struct error){0});
}

/* As fork(). The child is in the templates' cgroup, so that their memory counts toward the worker's bound. */
static pid_t fork_among_sandboxes(const struct cgroup_tree *cgroups)
{
    const struct worker_cgroup *unified = cgroup_tree_unified(cgroups);
    const struct worker_cgroup *memory = cgroup_tree_find(cgroups, CONTROLLER_MEMORY);
    AUTO_CLOSE int v2_folder = unified ? make_cgroup(unified) : -1;
    AUTO_CLOSE int v1_folder = memory && !memory->unified ? make_cgroup(memory) : -1;
    const pid_t pid = confine_fork_into(v2_folder);
    struct error error;
    if (pid == 0 && v1_folder >= 0 && kernel_file_write(v1_folder, "tasks", &error, "0") < 0)
        log_warning("the memory of Python's templates will not be counted: %s", error.message);
    return pid;
}

void template_supervisor_start(struct template_supervisor *supervisor, const struct settings *settings,
                               const struct helper_root *root, const struct identity *identity,
                               const struct cgroup_tree *cgroups)
{
    *supervisor = (struct template_supervisor){.helper_socket = -1};
    int ends[2] = {-1, -1};
    if (settings->warm_templates == 0)
        return;
    const pid_t helper = getpid();
    pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork_among_sandboxes(cgroups);
    if (pid == 0) {
        if (setpgid(0, 0) == 0 && keep_only_socket(ends[0]) == 0)
            supervise(settings, root, identity, helper);
        _exit(EXIT_FAILURE);
    }
    close_at(&ends[0]);
    AUTO_CLOSE int helpers_side = ends[1];
    if (pid < 0) {
        log_warning(PYTHON_STAYS_COLD "cannot start a process: %s", strerror(errno));
        return;
    }
    setpgid(pid, pid);
    supervisor->pid = pid;
    supervisor->helper_socket = TAKE_FD(helpers_side);
    /* A fault in the operator's list should show at the start. The first tenant gets this template. */
    if (settings->preload.count > 0)
        add_socket(supervisor, true);
}

int template_supervisor_socket_for(struct template_supervisor *supervisor, const struct rootfs_plan *plan)
{
    const struct sandbox_spec *spec = plan->spec;
    for (size_t i = 0; i < plan->mounts.count; i++)
        if (helper_root_is_in_image(plan->root, plan->mounts.items[i].path))
            return -1;
    bool has_host_python = !spec->image && !spec->writable_root && plan->lower_fd < 0;
    if (supervisor->pid == 0 || !spec->tenant || !has_host_python || strcmp(spec->workdir, WARM_WORKDIR) != 0)
        return -1;
    return take_socket(supervisor, spec->tenant);
}

void template_supervisor_stop(struct template_supervisor *supervisor)
{
    /* If the supervisor has been reaped, its pid may be another process's. */
    siginfo_t ignored;
    if (supervisor->pid > 0 &&
        waitid(P_PGID, (id_t)supervisor->pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        kill(-supervisor->pid, SIGKILL);
    }
}
