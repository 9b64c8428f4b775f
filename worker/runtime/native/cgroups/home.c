#include "worker/runtime/native/cgroups/home.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#define HOME_PREFIX "sandq-"

enum {
    MAKE_ATTEMPTS = 8,
    REMOVE_ATTEMPTS = 500,
    REMOVE_PAUSE_US = 10000,
};

const char *const controller_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu", "cpuacct"};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void each_child(int folder, void (*visit)(int folder, const char *name))
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_type == DT_DIR && entries[i]->d_name[0] != '.')
            visit(folder, entries[i]->d_name);
        free(entries[i]);
    }
}

static void kill_members(int folder, const char *name)
{
    AUTO_FREE char *procs = alloc_printf("%s/cgroup.procs", name);
    AUTO_BUFFER struct buffer members = {0};
    struct error ignored;
    kernel_file_read(folder, procs, &members, &ignored);
    for (char *rest = members.data, *line; (line = strsep(&rest, "\n"));) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0 && pid != getpid())
            kill(pid, SIGKILL);
    }
}

static void remove_sandbox(int home, const char *name)
{
    if (strcmp(name, CGROUP_AGENTS) == 0)
        return;
    for (int i = 0; i < REMOVE_ATTEMPTS && unlinkat(home, name, AT_REMOVEDIR) < 0 && errno == EBUSY; i++) {
        kill_members(home, name);
        usleep(REMOVE_PAUSE_US);
    }
}

/* Agents need no killing: they exit once their channels have closed. */
static void remove_home(int parent, const char *name, int fd)
{
    each_child(fd, remove_sandbox);
    for (int i = 0; i < REMOVE_ATTEMPTS && unlinkat(fd, CGROUP_AGENTS, AT_REMOVEDIR) < 0 && errno == EBUSY;
         i++)
        usleep(REMOVE_PAUSE_US);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static bool names_a_home(const char *name)
{
    size_t prefix = strlen(HOME_PREFIX), token = TOKEN_TEXT_SIZE - 1;
    return strncmp(name, HOME_PREFIX, prefix) == 0 && strlen(name) == prefix + token &&
           strspn(name + prefix, "0123456789abcdef") == token;
}

static void remove_if_abandoned(int parent, const char *name)
{
    AUTO_CLOSE int fd = names_a_home(name) ? open_folder(parent, name) : -1;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_home(parent, name, fd);
}

/* Between mkdir() and flock() a new home looks abandoned, and a worker starting beside us may remove it. */
static int make_and_lock(struct cgroup_home *home, struct error *error)
{
    for (int attempt = 0; attempt < MAKE_ATTEMPTS; attempt++) {
        /* Not token_generate(): the helper would load libcrypto for it, and each sandbox copy that. */
        uint64_t token;
        if (getrandom(&token, sizeof token, 0) != sizeof token)
            return error_errno(error, "cannot name a cgroup");
        snprintf(home->name, sizeof home->name, HOME_PREFIX "%016" PRIx64, token);
        if (mkdirat(home->parent_fd, home->name, 0755) < 0)
            return error_errno(error, "cannot make a cgroup in %s", home->parent_path);

        home->fd = open_folder(home->parent_fd, home->name);
        if (home->fd >= 0 && flock(home->fd, LOCK_EX | LOCK_NB) == 0 &&
            faccessat(home->parent_fd, home->name, F_OK, 0) == 0)
            return 0;
        close_at(&home->fd);
    }
    return error_set(error, EBUSY, "cannot lock a cgroup in %s", home->parent_path);
}

int cgroup_home_make(const char *parent_path, struct cgroup_home *home, struct error *error)
{
    CLEANUP(cgroup_home_release)
    struct cgroup_home made = {.fd = -1, .parent_path = alloc_string(parent_path)};
    made.parent_fd = open_folder(AT_FDCWD, parent_path);
    if (made.parent_fd < 0)
        return error_errno(error, "cannot open %s", parent_path);
    if (make_and_lock(&made, error) < 0)
        return -error->number;
    each_child(made.parent_fd, remove_if_abandoned);

    *home = made;
    made = (struct cgroup_home){.parent_fd = -1, .fd = -1};
    return 0;
}

void cgroup_home_remove(const struct cgroup_home *home)
{
    remove_home(home->parent_fd, home->name, home->fd);
}

void cgroup_home_empty(const struct cgroup_home *home)
{
    each_child(home->fd, remove_sandbox);
}

void cgroup_home_release(struct cgroup_home *home)
{
    close_at(&home->parent_fd);
    close_at(&home->fd);
    free(TAKE_PTR(home->parent_path));
}
