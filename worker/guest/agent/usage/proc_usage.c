#include "worker/guest/agent/usage/proc_usage.h"

#include "common/linux/proc_file.h"
#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/confine/confine.h"

#include <sys/param.h>
#include <time.h>

enum {
    FIELDS_BEFORE_TIMES = 11, /* in `stat`, after the name */
};

static void add_cpu(struct tree_usage *usage, pid_t pid)
{
    char text[PROC_FILE_SIZE];
    char *field = strrchr(proc_file_read(pid, "stat", text), ')');
    for (int i = 0; field && i <= FIELDS_BEFORE_TIMES; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return;
    int64_t user = strtoll(field, &field, 10);
    int64_t system = strtoll(field, &field, 10);
    int64_t reaped_user = strtoll(field, &field, 10);
    int64_t reaped_system = strtoll(field, &field, 10);
    usage->cpu_split.user += user + reaped_user;
    usage->cpu_split.system += system + reaped_system;

    /* `stat` counts in ticks of 10 ms, which is longer than many a cell. */
    int64_t tick_us = 1000000 / sysconf(_SC_CLK_TCK);
    clockid_t clock;
    struct timespec own;
    bool exact = clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &own) == 0;
    usage->cpu_us += exact ? own.tv_sec * 1000000 + own.tv_nsec / 1000 : (user + system) * tick_us;
    usage->cpu_us += (reaped_user + reaped_system) * tick_us;
}

static void add_memory(struct tree_usage *usage, pid_t pid, int tree)
{
    char text[PROC_FILE_SIZE];
    proc_file_read(pid, "status", text);
    /* gVisor has only the sum of the resident set's parts. */
    int64_t shared = proc_file_number(text, gvisor_is_in_use() ? "VmRSS:" : "RssShmem:") * 1024;
    /* A mapped stdin shows as shared memory. */
    int64_t input = tree == FOREGROUND ? MIN(shared, stdin_file_bytes()) : 0;
    usage->memory += proc_file_number(text, "RssAnon:") * 1024 + shared - input;
    int64_t most = proc_file_number(text, "VmHWM:") * 1024;
    if (most > usage->most_resident) {
        usage->most_resident = most;
        usage->most_own = most - proc_file_number(text, "RssFile:") * 1024 - input;
    }
}

static void add_io(struct tree_usage *usage, pid_t pid)
{
    char text[PROC_FILE_SIZE];
    proc_file_read(pid, "io", text);
    usage->read_bytes += proc_file_number(text, "read_bytes:");
    usage->written_bytes += proc_file_number(text, "wchar:");
}

struct proc_usage proc_usage_read(int tree, bool with_io)
{
    struct proc_usage procs = {0};
    CLEANUP(pids_release) struct pids all = {0};
    tree_list(EVERY_TREE, &all);
    if (with_io)
        confine_begin_as_user();
    FOR_EACH_PID (pid, &all) {
        int its_tree = tree_of(*pid);
        struct tree_usage *usage = its_tree == tree ? &procs.own : &procs.others;
        add_cpu(usage, *pid);
        add_memory(usage, *pid, its_tree);
        if (with_io)
            add_io(usage, *pid);
    }
    if (with_io)
        confine_end_as_user();
    return procs;
}

void proc_usage_memory(int64_t memory[TREE_COUNT])
{
    memset(memory, 0, TREE_COUNT * sizeof *memory);
    CLEANUP(pids_release) struct pids all = {0};
    tree_list(EVERY_TREE, &all);
    FOR_EACH_PID (pid, &all) {
        struct tree_usage usage = {0};
        int tree = tree_of(*pid);
        add_memory(&usage, *pid, tree);
        memory[tree] += usage.memory;
    }
}
