#include "worker/guest/warm/trial.h"

#include "common/base/cleanup.h"
#include "worker/guest/channel/template_launch.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/warm/identity.h"
#include "worker/guest/warm/interpreter.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    TIMEOUT_S = 60,
};

extern const char warm_trial[];

static _Noreturn void run_script(const char *modules)
{
    alarm(TIMEOUT_S);
    close_range(TEMPLATE_DOOR_FD, ~0U, 0);
    identity_adopt_thread();
    char *arguments;
    const int size = asprintf(&arguments, WARM_PROGRAM "%c" WARM_SCRIPT "%c%s", '\0', '\0', modules);
    if (size < 0 || !interpreter_resume((struct slice){arguments, (size_t)size + 1}))
        _exit(EXIT_FAILURE);
    FILE *script = fdopen(memfd_create("trial", MFD_CLOEXEC), "w+");
    if (!script || fputs(warm_trial, script) < 0 || fseek(script, 0, SEEK_SET) < 0)
        _exit(EXIT_FAILURE);
    interpreter_run(script, WARM_SCRIPT);
}

const char *trial_fork(const char *modules)
{
    static char reason[100];
    interpreter_before_fork();
    /* On cgroup v2 a job's fork goes around libc too. */
    const pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        run_script(modules);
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
