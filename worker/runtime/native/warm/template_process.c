#include "worker/runtime/native/warm/template_process.h"

#include "common/alloc/alloc.h"
#include "common/alloc/string_list.h"
#include "common/base/clock.h"
#include "common/linux/proc_file.h"
#include "worker/guest/channel/template_launch.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/runtime/driver/variables.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    USUAL_CPUS = 1000,
    MAX_REPORT_BYTES = 65536, /* a pipe's */
};

void template_append_environment(struct buffer *environment)
{
    const char *const chosen[] = {"PYTHONPATH=" AGENT_CODE_DIR ":.", NULL};
    variables_append(environment, &(struct variable_sources){.cpus = USUAL_CPUS, .chosen = chosen});
}

static void list_variables(const char *modules, struct string_list *variables)
{
    AUTO_BUFFER struct buffer usual = {0};
    template_append_environment(&usual);
    for (size_t at = 0; at < usual.size; at += strlen(usual.data + at) + 1)
        string_list_add(variables, usual.data + at);
    string_list_add(variables, TEMPLATE_VARIABLE_LIBRARY);
    string_list_add(variables, TEMPLATE_VARIABLE_BINDING);
    string_list_take(variables, alloc_printf(TEMPLATE_VARIABLE_MODULES "=%s", modules));
}

/* Each descriptor is first moved out of the way, so that none overwrites another. */
static int place_descriptors(int fds[TEMPLATE_FD_COUNT])
{
    for (int i = 0; i < TEMPLATE_FD_COUNT; i++)
        if ((fds[i] = fcntl(fds[i], F_DUPFD, TEMPLATE_FD_COUNT)) < 0)
            return -1;
    for (int i = 0; i < TEMPLATE_FD_COUNT; i++)
        if (dup2(fds[i], i) < 0)
            return -1;
    return close_range(TEMPLATE_FD_COUNT, ~0U, 0);
}

/* Python sets its streams up by their kind, so stdin is a file and the outputs are pipes, as in a job. */
static _Noreturn void become_template(const char *modules, int output, int socket_fd, int status)
{
    int fds[TEMPLATE_FD_COUNT] = {[STDIN_FILENO] = memfd_create("stdin", 0),
                                  [STDOUT_FILENO] = output,
                                  [STDERR_FILENO] = output,
                                  [TEMPLATE_SOCKET_FD] = socket_fd,
                                  [TEMPLATE_STATUS_FD] = status};
    struct string_list variables = {0};
    list_variables(modules, &variables);
    if (place_descriptors(fds) == 0) {
        output = STDERR_FILENO;
        environ = variables.items;
        execvp(WARM_PROGRAM, (char *[]){WARM_PROGRAM, WARM_SCRIPT, NULL});
    }
    dprintf(output, "cannot run " WARM_PROGRAM ": %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

int template_process_start(struct template_process *process, int socket_fd, const char *modules)
{
    int output[2] = {-1, -1}, status[2] = {-1, -1};
    const pid_t pid = pipe2(output, O_CLOEXEC) < 0 || pipe2(status, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        become_template(modules, output[1], socket_fd, status[1]);
    close_at(&output[1]);
    close_at(&status[1]);
    AUTO_CLOSE int output_fd = output[0], status_fd = status[0];
    if (pid < 0)
        return -1;
    *process = (struct template_process){pid, TAKE_FD(status_fd), TAKE_FD(output_fd)};
    return 0;
}

int64_t template_process_memory_bytes(const struct template_process *process)
{
    char status[PROC_FILE_SIZE];
    return proc_file_number(proc_file_read(process->pid, "status", status), "RssAnon:") * 1024;
}

int64_t template_process_idle_ms(const struct template_process *process)
{
    struct stat status;
    if (fstat(process->status_fd, &status) < 0)
        return 0;
    return clock_wall_ms() - (status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000);
}

static void read_last_line(int output, struct error *failure)
{
    AUTO_FREE char *text = alloc_zeroed(MAX_REPORT_BYTES + 1, 1);
    fcntl(output, F_SETFL, O_NONBLOCK);
    ssize_t size = read(output, text, MAX_REPORT_BYTES);
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    const char *line = strrchr(text, '\n');
    error_set(failure, EIO, "%s", line ? line + 1 : *text ? text : WARM_PROGRAM " did not become a template");
}

bool template_process_stop(struct template_process *process, struct error *failure)
{
    int status = 0;
    kill(process->pid, SIGKILL);
    waitpid(process->pid, &status, 0);
    const bool has_failed = !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL;
    if (has_failed)
        read_last_line(process->output_fd, failure);
    close(process->status_fd);
    close(process->output_fd);
    *process = (struct template_process){0};
    return has_failed;
}
