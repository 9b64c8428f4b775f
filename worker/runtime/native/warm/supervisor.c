#include "worker/runtime/native/warm/supervisor.h"

#include "common/linux/path.h"
#include "common/log/log.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/confine/confine.h"
#include "worker/runtime/native/warm/template_pool.h"
#include "worker/runtime/native/warm/template_process.h"
#include "worker/runtime/native/warm/template_root.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    HELPER_FD = STDERR_FILENO + 1, /* in the keeper */
};

static int keep_only_socket(int socket)
{
    if (dup2(socket, HELPER_FD) < 0 || dup2(STDERR_FILENO, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return -1;
    return close_range(HELPER_FD + 1, ~0U, 0);
}

static void keep(const struct settings *settings, const struct stage *stage, const struct identity *identity,
                 pid_t helper)
{
    struct error error;
    if (quarters_enter(stage, identity, &error) < 0) {
        log_warning(PYTHON_STAYS_COLD "%s", error.message);
        return;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != helper)
        return;
    prctl(PR_SET_NAME, "sandq-keeper");
    template_pool_run(HELPER_FD, settings);
}

/* Adds a door that no tenant has yet, at the end. False if there can be none. */
static bool add_door(struct keeper *keeper, bool starts_at_once)
{
    if (keeper->door_count == KEEPER_MAX_TENANTS)
        close(keeper->doors[--keeper->door_count].fd);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int agents_side = ends[0], templates_side = ends[1];
    AUTO_BUFFER struct buffer sign = {0};
    template_append_environment(&sign);
    const struct fd_list passed = {{templates_side}, 1};
    if (sign.failed || send(templates_side, sign.data, sign.size, MSG_NOSIGNAL) < 0 ||
        packet_send(keeper->socket, &starts_at_once, sizeof starts_at_once, &passed) < 0)
        return false;
    keeper->doors[keeper->door_count++] = (struct tenant_door){.fd = TAKE_FD(agents_side)};
    return true;
}

static int take_door(struct keeper *keeper, const char *tenant)
{
    struct tenant_door *doors = keeper->doors;
    size_t at = 0;
    while (at < keeper->door_count && *doors[at].tenant && strcmp(doors[at].tenant, tenant) != 0)
        at++;
    if (at == keeper->door_count) {
        if (!add_door(keeper, false))
            return -1;
        at = keeper->door_count - 1;
    }
    const int fd = doors[at].fd;
    memmove(doors + 1, doors, at * sizeof *doors);
    doors[0].fd = fd;
    snprintf(doors[0].tenant, sizeof doors[0].tenant, "%s", tenant);
    return fd;
}

void keeper_start(struct keeper *keeper, const struct settings *settings, const struct stage *stage,
                  const struct identity *identity, int cgroup_fd)
{
    *keeper = (struct keeper){.socket = -1};
    int ends[2] = {-1, -1};
    if (settings->warm_templates == 0)
        return;
    const pid_t helper = getpid();
    pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : confine_fork_into(cgroup_fd);
    if (pid == 0) {
        if (setpgid(0, 0) == 0 && keep_only_socket(ends[0]) == 0)
            keep(settings, stage, identity, helper);
        _exit(EXIT_FAILURE);
    }
    close_at(&ends[0]);
    AUTO_CLOSE int helpers_side = ends[1];
    if (pid < 0) {
        log_warning(PYTHON_STAYS_COLD "cannot start a process: %s", strerror(errno));
        return;
    }
    setpgid(pid, pid);
    keeper->pid = pid;
    keeper->socket = TAKE_FD(helpers_side);
    /* A fault in the operator's list should show at the start. The first tenant gets this template. */
    if (settings->preload.count > 0)
        add_door(keeper, true);
}

static bool changes_image(const struct stage *stage, const char *path)
{
    for (size_t i = 0; i < stage->count; i++)
        if (path_beneath(stage->entries[i].name, path + 1))
            return true;
    return false;
}

int keeper_door_for(struct keeper *keeper, const struct blueprint *blueprint)
{
    const struct sandbox_spec *spec = blueprint->spec;
    for (size_t i = 0; i < blueprint->grafts.count; i++)
        if (changes_image(blueprint->stage, blueprint->grafts.items[i].path))
            return -1;
    bool has_host_python = !spec->image && !spec->writable_root && blueprint->lower_fd < 0;
    if (keeper->pid == 0 || !spec->tenant || !has_host_python || strcmp(spec->workdir, WARM_WORKDIR) != 0)
        return -1;
    return take_door(keeper, spec->tenant);
}

void keeper_stop(struct keeper *keeper)
{
    /* If it has been reaped, its number may be another's. */
    siginfo_t ignored;
    if (keeper->pid > 0 && waitid(P_PGID, (id_t)keeper->pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        kill(-keeper->pid, SIGKILL);
    }
}
