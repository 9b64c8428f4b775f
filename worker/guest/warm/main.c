/*
 * The library that turns `python3 /run/sandq/main.py` into the template. CPython starts as it always does, up
 * to where it opens the script. There the process serves forks for ever, and each of those opens its own.
 */
#include "common/base/cleanup.h"
#include "worker/guest/channel/template_launch.h"
#include "worker/guest/warm/exec_state.h"
#include "worker/guest/warm/fork_server.h"
#include "worker/guest/warm/interpreter.h"
#include "worker/guest/warm/warm_job.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

typedef FILE *open_fn(const char *path, const char *mode);

static char *modules;

static _Noreturn void refuse(const char *reason)
{
    if (reason)
        dprintf(STDERR_FILENO, "\n%s\n", reason);
    _exit(EXIT_FAILURE);
}

/* This runs before Python reads the environment. */
__attribute__((constructor)) static void hide_own_variables(void)
{
    const char *list = getenv(TEMPLATE_VARIABLE_MODULES);
    modules = list ? strdup(list) : NULL;
    for (char **variable = environ; *variable; variable++)
        if (strcmp(*variable, TEMPLATE_VARIABLE_LIBRARY) == 0)
            *variable = NULL;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static bool has_printed(void)
{
    int waiting = 0;
    return ioctl(STDOUT_FILENO, FIONREAD, &waiting) < 0 || waiting > 0;
}

enum {
    TRIAL_TIMEOUT_S = 60,
};

extern const char warm_trial[];

static _Noreturn void run_trial_script(void)
{
    alarm(TRIAL_TIMEOUT_S);
    close_range(TEMPLATE_SOCKET_FD, ~0U, 0);
    exec_state_adopt_thread();
    char *arguments;
    const int size = asprintf(&arguments, WARM_PROGRAM "%c" WARM_SCRIPT "%c%s", '\0', '\0', modules);
    if (size < 0 || !interpreter_resume((struct slice){arguments, (size_t)size + 1}))
        _exit(EXIT_FAILURE);
    FILE *script = fdopen(memfd_create("trial", MFD_CLOEXEC), "w+");
    if (!script || fputs(warm_trial, script) < 0 || fseek(script, 0, SEEK_SET) < 0)
        _exit(EXIT_FAILURE);
    interpreter_run(script, WARM_SCRIPT);
}

/* Proves once that a fork can run a script. Returns NULL, or the reason why it cannot. */
static const char *trial_fork(void)
{
    static char reason[100];
    interpreter_before_fork();
    /* On cgroup v2 a job's fork goes around libc too. */
    const pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        run_trial_script();
    interpreter_after_fork();

    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        snprintf(reason, sizeof reason, "cannot make a trial fork: %s", strerror(errno));
    else if (WIFSIGNALED(status))
        snprintf(reason, sizeof reason, "a trial fork was killed: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0)
        snprintf(reason, sizeof reason, "a trial fork exited with %d", WEXITSTATUS(status));
    return *reason ? reason : NULL;
}

static void prepare(void)
{
    if (exec_state_save() < 0)
        refuse("the kernel lacks CONFIG_CHECKPOINT_RESTORE");
    if (!interpreter_prepare(modules))
        refuse(NULL);
    if (has_printed())
        refuse("Python prints as it starts or as it preloads, and a job would miss that");
    if (fork_server_has_threads())
        refuse("a preloaded module has started a thread, which a fork would lose");
    const char *failure = trial_fork();
    if (failure)
        refuse(failure);
}

static _Noreturn void serve(open_fn *open_file)
{
    /* /proc reads a command line only from memory like the stack. This never returns, so `job` lasts. */
    struct warm_job job;
    prepare();
    warm_job_set_up(&job, fork_server_run());
    FILE *script = interpreter_resume(job.arguments) ? open_file(WARM_SCRIPT, "rbe") : NULL;
    /* However a fork ends before it commits, the agent starts the job cold. */
    if (!script || !warm_job_commit())
        _exit(EXIT_FAILURE);
    interpreter_run(script, WARM_SCRIPT);
}

__attribute__((visibility("default"))) FILE *fopen64(const char *restrict filename,
                                                     const char *restrict modes)
{
    static open_fn *open_file;
    static bool has_begun;
    if (!open_file)
        open_file = (open_fn *)dlsym(RTLD_NEXT, "fopen64");
    if (modules && !has_begun && filename && strcmp(filename, WARM_SCRIPT) == 0) {
        has_begun = true;
        serve(open_file);
    }
    return open_file(filename, modes);
}
