#include "worker/runtime/native/cgroups/worker_cgroup.h"

#include "common/alloc/alloc.h"
#include "common/linux/folder.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#define NAME_PREFIX "sandq-"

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

/* A cgroup's own files are visited too, which both visitors pass over. */
static void each_child(int folder, void (*visit)(int folder, const char *name))
{
    AUTO_STRING_LIST struct string_list names = {0};
    folder_list(folder, &names, &(struct error){0});
    for (size_t i = 0; i < names.count; i++)
        visit(folder, names.items[i]);
}

static void kill_processes(int folder, const char *name)
{
    AUTO_FREE char *procs = alloc_printf("%s/cgroup.procs", name);
    AUTO_BUFFER struct buffer pids = {0};
    struct error ignored;
    kernel_file_read(folder, procs, &pids, &ignored);
    for (char *rest = pids.data, *line; (line = strsep(&rest, "\n"));) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0 && pid != getpid())
            kill(pid, SIGKILL);
    }
}

static void remove_subtree(int group, const char *name)
{
    AUTO_CLOSE int folder = strcmp(name, CGROUP_AGENTS) == 0 ? -1 : open_folder(group, name);
    if (folder < 0)
        return;
    each_child(folder, remove_subtree);
    for (int i = 0; i < REMOVE_ATTEMPTS && unlinkat(group, name, AT_REMOVEDIR) < 0 && errno == EBUSY; i++) {
        kill_processes(group, name);
        usleep(REMOVE_PAUSE_US);
    }
}

/* Agents need no killing: they exit once their channels have closed. */
static void remove_group(int parent, const char *name, int fd)
{
    each_child(fd, remove_subtree);
    for (int i = 0; i < REMOVE_ATTEMPTS && unlinkat(fd, CGROUP_AGENTS, AT_REMOVEDIR) < 0 && errno == EBUSY;
         i++)
        usleep(REMOVE_PAUSE_US);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static bool is_worker_cgroup(const char *name)
{
    size_t prefix = strlen(NAME_PREFIX), token = TOKEN_TEXT_SIZE - 1;
    return strncmp(name, NAME_PREFIX, prefix) == 0 && strlen(name) == prefix + token &&
           strspn(name + prefix, "0123456789abcdef") == token;
}

static void remove_if_abandoned(int parent, const char *name)
{
    AUTO_CLOSE int fd = is_worker_cgroup(name) ? open_folder(parent, name) : -1;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_group(parent, name, fd);
}

/* Until its flock() a new cgroup looks abandoned, so another starting worker may remove it. */
static int make_and_lock(struct worker_cgroup *group, struct error *error)
{
    for (int attempt = 0; attempt < MAKE_ATTEMPTS; attempt++) {
        /* token_generate() would link libcrypto into the helper, which every sandbox copies. */
        uint64_t token;
        if (getrandom(&token, sizeof token, 0) != sizeof token)
            return error_errno(error, "cannot name a cgroup");
        snprintf(group->name, sizeof group->name, NAME_PREFIX "%016" PRIx64, token);
        if (mkdirat(group->parent_fd, group->name, 0755) < 0)
            return error_errno(error, "cannot make a cgroup in %s", group->parent_path);

        group->fd = open_folder(group->parent_fd, group->name);
        if (group->fd >= 0 && flock(group->fd, LOCK_EX | LOCK_NB) == 0 &&
            faccessat(group->parent_fd, group->name, F_OK, 0) == 0)
            return 0;
        close_at(&group->fd);
    }
    return error_set(error, EBUSY, "cannot lock a cgroup in %s", group->parent_path);
}

int worker_cgroup_make(const char *parent_path, struct worker_cgroup *group, struct error *error)
{
    CLEANUP(worker_cgroup_release)
    struct worker_cgroup made = {.fd = -1, .parent_path = alloc_string(parent_path)};
    made.parent_fd = open_folder(AT_FDCWD, parent_path);
    if (made.parent_fd < 0)
        return error_errno(error, "cannot open %s", parent_path);
    if (make_and_lock(&made, error) < 0)
        return -error->number;
    each_child(made.parent_fd, remove_if_abandoned);

    *group = made;
    made = (struct worker_cgroup){.parent_fd = -1, .fd = -1};
    return 0;
}

const char *worker_cgroup_path(const struct worker_cgroup *group, const char *name,
                               char path[CGROUP_PATH_SIZE])
{
    snprintf(path, CGROUP_PATH_SIZE, "%s%s", group->unified ? CGROUP_SANDBOXES "/" : "", name);
    return path;
}

int worker_cgroup_open(const struct worker_cgroup *group, const char *name, struct error *error)
{
    char path[CGROUP_PATH_SIZE];
    int folder = openat(group->fd, worker_cgroup_path(group, name, path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? error_errno(error, "cannot open the cgroup %s", name) : folder;
}

const char *cgroup_file_read(int folder, const char *file, char text[PROC_FILE_SIZE])
{
    AUTO_CLOSE int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    return proc_file_reread(fd, text);
}

void worker_cgroup_remove(const struct worker_cgroup *group)
{
    remove_group(group->parent_fd, group->name, group->fd);
}

void worker_cgroup_empty(const struct worker_cgroup *group)
{
    each_child(group->fd, remove_subtree);
}

void worker_cgroup_release(struct worker_cgroup *group)
{
    close_at(&group->parent_fd);
    close_at(&group->fd);
    free(TAKE_PTR(group->parent_path));
}
