#include "worker/warm/keeper.h"

#include "common/base/alloc.h"
#include "common/base/path.h"
#include "common/base/string_list.h"
#include "common/log/log.h"
#include "worker/agent/confine.h"
#include "worker/sandbox/environment.h"
#include "worker/warm/door.h"
#include "worker/warm/quarters.h"
#include "worker/warm/template/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define STAYS_COLD "Python jobs will start cold: "

enum {
    AGENTS_SIDE_FD = TEMPLATE_DOOR_FD + 1,
    USUAL_CPUS = 1000,
    RESTART_PAUSE_S = 1,
    MAX_REPORT_BYTES = 65536, /* a pipe's */
};

/* What a Python job has, unless it says otherwise. If they differ, it starts cold. */
static void list_variables(const char *modules, struct string_list *variables)
{
    AUTO_BUFFER struct buffer usual = {0};
    environment_append(&usual, &(struct environment_sources){
                                   .cpus = USUAL_CPUS, .chosen = (const char *[]){"PYTHONPATH=.", NULL}});
    for (size_t at = 0; at < usual.size; at += strlen(usual.data + at) + 1)
        string_list_add(variables, usual.data + at);
    string_list_add(variables, TEMPLATE_VARIABLE_LIBRARY);
    string_list_add(variables, TEMPLATE_VARIABLE_BINDING);
    string_list_take(variables, alloc_printf(TEMPLATE_VARIABLE_MODULES "=%s", modules));
}

/* Its stdin is a file and its outputs are pipes, as a job's are, since Python sets itself up by their kind.
 */
static _Noreturn void become_template(char **variables, int output)
{
    int input = memfd_create("stdin", 0);
    if (input >= 0 && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0 && close_range(TEMPLATE_DOOR_FD + 1, ~0U, 0) == 0) {
        environ = variables;
        execvp(WARM_PROGRAM, (char *[]){WARM_PROGRAM, WARM_SCRIPT, NULL});
    }
    dprintf(output, "cannot run " WARM_PROGRAM ": %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void log_last_line(int output)
{
    AUTO_FREE char *text = alloc_zeroed(MAX_REPORT_BYTES + 1, 1);
    ssize_t size = read(output, text, MAX_REPORT_BYTES);
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    const char *line = strrchr(text, '\n');
    log_warning(STAYS_COLD "%s", line ? line + 1 : *text ? text : WARM_PROGRAM " did not become a template");
}

/* Returns once it has ended. False if it never came to serve. */
static bool run_template(char **variables)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int output = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        become_template(variables, ends[1]);
    close(ends[1]);
    int status = 0;
    if (pid > 0)
        waitpid(pid, &status, 0);
    char sign;
    if (pid < 0 || recv(AGENTS_SIDE_FD, &sign, 1, MSG_DONTWAIT) > 0 ||
        (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        return true;
    fcntl(output, F_SETFL, O_NONBLOCK);
    log_last_line(output);
    return false;
}

/* Their lines close, so those agents wait no longer. */
static void turn_away_callers(void)
{
    char knock;
    while (recv(TEMPLATE_DOOR_FD, &knock, 1, MSG_DONTWAIT) > 0)
        continue;
}

static void await_knock(void)
{
    poll(&(struct pollfd){.fd = TEMPLATE_DOOR_FD, .events = POLLIN}, 1, -1);
}

static int keep_only_door(int templates_side, int agents_side)
{
    int first = fcntl(templates_side, F_DUPFD, AGENTS_SIDE_FD + 1);
    int second = fcntl(agents_side, F_DUPFD, AGENTS_SIDE_FD + 1);
    if (first < 0 || second < 0 || dup2(first, TEMPLATE_DOOR_FD) < 0 || dup2(second, AGENTS_SIDE_FD) < 0 ||
        dup2(STDERR_FILENO, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return -1;
    return close_range(AGENTS_SIDE_FD + 1, ~0U, 0);
}

static void keep(const struct settings *settings, const struct stage *stage, const struct identity *identity,
                 pid_t helper)
{
    struct error error;
    if (quarters_enter(stage, identity, &error) < 0) {
        log_warning(STAYS_COLD "%s", error.message);
        return;
    }
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != helper)
        return;
    prctl(PR_SET_NAME, "sandq-keeper");
    AUTO_STRING_LIST struct string_list variables = {0};
    list_variables(settings->preload.count ? settings->preload.items[0] : "", &variables);
    /* A fault in the operator's list should show at the start. */
    if (settings->preload.count == 0)
        await_knock();
    while (run_template(variables.items)) {
        turn_away_callers();
        sleep(RESTART_PAUSE_S);
        await_knock();
    }
}

void keeper_start(struct keeper *keeper, const struct settings *settings, const struct stage *stage,
                  const struct identity *identity, int cgroup_fd)
{
    *keeper = (struct keeper){.door_fd = -1};
    int ends[2] = {-1, -1};
    if (!settings->warm)
        return;
    const pid_t helper = getpid();
    pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : confine_fork_into(cgroup_fd);
    if (pid == 0) {
        if (setpgid(0, 0) == 0 && keep_only_door(ends[0], ends[1]) == 0)
            keep(settings, stage, identity, helper);
        _exit(EXIT_FAILURE);
    }
    close_at(&ends[0]);
    AUTO_CLOSE int agents_side = ends[1];
    if (pid < 0) {
        log_warning(STAYS_COLD "cannot start a process: %s", strerror(errno));
        return;
    }
    setpgid(pid, pid);
    *keeper = (struct keeper){pid, TAKE_FD(agents_side)};
}

static bool changes_image(const struct stage *stage, const char *path)
{
    for (size_t i = 0; i < stage->count; i++)
        if (path_beneath(stage->entries[i].name, path + 1))
            return true;
    return false;
}

int keeper_door_for(const struct keeper *keeper, const struct blueprint *blueprint)
{
    const struct sandbox_spec *spec = blueprint->spec;
    for (size_t i = 0; i < blueprint->grafts.count; i++)
        if (changes_image(blueprint->stage, blueprint->grafts.items[i].path))
            return -1;
    bool has_host_python = !spec->image && !spec->writable_root && blueprint->lower_fd < 0;
    return has_host_python && strcmp(spec->workdir, WARM_WORKDIR) == 0 ? keeper->door_fd : -1;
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
