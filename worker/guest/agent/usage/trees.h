/*
 * Finds the process tree that a process is in. Trees are numbered: FOREGROUND has every process that no
 * background subprocess has.
 */
#pragma once

#include "common/base/buffer.h"
#include "worker/guest/channel/messages.h"

#include <sys/types.h>

enum {
    FOREGROUND = 0,
    TREE_COUNT = 1 + SUBPROCESS_MAX_BACKGROUND,
    EVERY_TREE = -1,
};

/* Zeroed is empty. */
struct pids {
    struct buffer bytes;
};

static inline const pid_t *pids_at(const struct pids *pids, size_t byte)
{
    return (const void *)(buffer_slice(&pids->bytes).data + byte);
}

#define FOR_EACH_PID(pid, pids) \
    for (const pid_t *(pid) = pids_at(pids, 0); (pid) < pids_at(pids, (pids)->bytes.size); (pid)++)

void pids_release(struct pids *pids);

/* Called in a subprocess's first process, before it runs anything. Fails as system calls do. */
int tree_mark_self(int tree);

/* Called after tree_mark_self(). Sets the limit on processes under gVisor, and does nothing on Linux. */
int tree_limit_processes(int64_t count);

void tree_open(int tree, pid_t leader);

/* The tree must be empty. */
void tree_close(int tree);

bool trees_have_background(void);

/* Works also for a process that has ended and is not yet reaped. */
int tree_of(pid_t pid);

/* Replaces `pids`. */
void tree_list(int tree, struct pids *pids);

/* Signals each process once, except those in `spared`, which may be NULL. */
void tree_signal(int tree, int signal, const struct pids *spared);

/* False if the tree is empty: all of its processes have been reaped. */
bool tree_kill(int tree);
