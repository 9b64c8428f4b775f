#include "worker/guest/agent/processes/peer.h"

#include "worker/guest/agent/usage/trees.h"
#include "worker/guest/confine/confine.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdio.h>

/* Finds the peer socket's name, as a link in /proc/PID/fd shows it. */
static bool name_peer(int fd, char *name, size_t size)
{
    struct sockaddr_in ours = {0}, theirs = {0};
    if (getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs}) < 0)
        return false;
    char ends[64], line[256];
    snprintf(ends, sizeof ends, ": %08X:%04X %08X:%04X ", theirs.sin_addr.s_addr, ntohs(theirs.sin_port),
             ours.sin_addr.s_addr, ntohs(ours.sin_port));

    FILE *table = fopen("/proc/net/tcp", "re");
    if (!table)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof line, table))
        found = strstr(line, ends);
    fclose(table);

    char inode[24]; /* the tenth field */
    return found && sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %23s", inode) == 1 &&
           snprintf(name, size, "socket:[%s]", inode) > 0;
}

static bool holds(pid_t pid, const char *name)
{
    char path[32], target[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        ssize_t size = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
        found = size > 0 && slice_is((struct slice){target, (size_t)size}, name);
    }
    closedir(folder);
    return found;
}

bool peer_is_in_tree(int fd, int tree)
{
    char name[64];
    if (!name_peer(fd, name, sizeof name))
        return false;
    CLEANUP(pids_release) struct pids members = {0};
    tree_list(tree, &members);
    bool found = false;
    confine_begin_as_user();
    FOR_EACH_PID (pid, &members)
        found = found || holds(*pid, name);
    confine_end_as_user();
    return found;
}
