/*
 * A process can leave its group, its session and its parent, and on an engine the agent cannot make cgroups.
 * But a hard resource limit is inherited and can never be raised again, and Linux has long ignored
 * RLIMIT_LOCKS. So that limit holds the number of a background subprocess's tree. gVisor refuses to set it,
 * and ignores RLIMIT_RSS instead.
 *
 * A list from /proc can miss a process that is born meanwhile, but never a whole tree: its oldest process is
 * the agent's child, and stays there, alive or not, until the agent reaps it.
 */
#include "worker/guest/agent/usage/trees.h"

#include "common/linux/proc_file.h"
#include "worker/guest/agent/usage/gvisor.h"

#include <dirent.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

enum {
    MAX_KILL_ROUNDS = 16,
};

struct mark_limit {
    int resource;
    const char *line; /* in /proc/PID/limits */
    int64_t first_mark;
};

static pid_t leaders[TREE_COUNT];
static int background_count;

void pids_release(struct pids *pids)
{
    buffer_release(&pids->bytes);
}

/* Lists of pids are sorted, since /proc lists them in order. */
static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool pids_have(const struct pids *pids, pid_t pid)
{
    return pids && pids->bytes.size > 0 &&
           bsearch(&pid, pids->bytes.data, pids->bytes.size / sizeof pid, sizeof pid, compare_pids);
}

static struct mark_limit mark_limit(void)
{
    return gvisor_is_in_use() ? (struct mark_limit){RLIMIT_RSS, "Max resident set", INT64_C(1) << 50}
                              : (struct mark_limit){RLIMIT_LOCKS, "Max file locks", 1 << 20};
}

int tree_mark_self(int tree)
{
    const rlim_t mark = (rlim_t)(mark_limit().first_mark + tree);
    return tree == FOREGROUND ? 0 : setrlimit(mark_limit().resource, &(struct rlimit){mark, mark});
}

int tree_limit_processes(int64_t count)
{
    /* The agent forks each subprocess's first process, so gVisor counts that one for root. */
    const rlim_t others = (rlim_t)MAX(count - 1 - background_count, 0);
    return gvisor_is_in_use() ? setrlimit(RLIMIT_NPROC, &(struct rlimit){others, others}) : 0;
}

void tree_open(int tree, pid_t leader)
{
    leaders[tree] = leader;
    background_count += tree != FOREGROUND;
}

void tree_close(int tree)
{
    leaders[tree] = 0;
    background_count -= tree != FOREGROUND;
}

bool trees_have_background(void)
{
    return background_count > 0;
}

static int marked_tree(pid_t pid)
{
    char text[PROC_FILE_SIZE];
    const char *soft = proc_file_after(proc_file_read(pid, "limits", text), mark_limit().line);
    soft += strspn(soft, " ");
    long tree = strtol(soft + strcspn(soft, " "), NULL, 10) - mark_limit().first_mark;
    return tree > FOREGROUND && tree < TREE_COUNT && leaders[tree] ? (int)tree : FOREGROUND;
}

int tree_of(pid_t pid)
{
    if (!trees_have_background())
        return FOREGROUND;
    /* Most processes stay in their session, which is cheaper to look up. A leader may have no mark yet. */
    pid_t session = getsid(pid);
    for (int tree = 0; tree < TREE_COUNT; tree++)
        if (leaders[tree] && (leaders[tree] == pid || leaders[tree] == session))
            return tree;
    return marked_tree(pid);
}

void tree_list(int tree, struct pids *pids)
{
    pids_release(pids);
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        /* A process that its parent has reaped meanwhile has no mark, and is in no tree. */
        if (pid > 1 && (tree == EVERY_TREE || (tree_of(pid) == tree && getsid(pid) >= 0)))
            buffer_append(&pids->bytes, &pid, sizeof pid);
    }
    closedir(folder);
}

static bool signal_each(const struct pids *pids, int signal, const struct pids *spared)
{
    bool any = false;
    FOR_EACH_PID (pid, pids) {
        if (!pids_have(spared, *pid)) {
            kill(*pid, signal);
            any = true;
        }
    }
    return any;
}

void tree_signal(int tree, int signal, const struct pids *spared)
{
    CLEANUP(pids_release) struct pids members = {0};
    tree_list(tree, &members);
    signal_each(&members, signal, spared);
}

/* A killed process cannot fork, so a round that finds nobody new is the last. */
bool tree_kill(int tree)
{
    CLEANUP(pids_release) struct pids killed = {0}, members = {0};
    for (int round = 0; round < MAX_KILL_ROUNDS; round++) {
        tree_list(tree, &members);
        if (!signal_each(&members, SIGKILL, &killed))
            return round > 0;
        pids_release(&killed);
        killed.bytes = buffer_take(&members.bytes);
    }
    return true;
}
