#include "common/linux/beneath.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    /* The kernel gives up on a ".." if anything on the machine is renamed or mounted meanwhile. */
    MAX_TRIES = 64,
};

int beneath_open(int tree, const char *path, int flags, enum link_rule rule)
{
    static const __u64 resolve[] = {
        [LINKS_REFUSED] = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
        [LINKS_WITHIN] = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
        [LINKS_ROOTED] = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    struct open_how how = {
        .flags = (__u64)(flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0644 : 0,
        .resolve = resolve[rule],
    };
    int fd, tries = 0;
    do
        fd = (int)syscall(SYS_openat2, tree, *path ? path : ".", &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && ++tries < MAX_TRIES);
    return fd;
}

int beneath_folder(int tree, const char *path, bool create, enum link_rule rule)
{
    int fd = beneath_open(tree, path, O_PATH | O_DIRECTORY, rule);
    if (fd >= 0 || errno != ENOENT || !create || !*path)
        return fd;
    const char *name;
    AUTO_CLOSE int parent = beneath_parent(tree, path, true, rule, &name);
    if (parent < 0 || (*name && mkdirat(parent, name, 0755) < 0 && errno != EEXIST))
        return -1;
    /* The look-up starts at the top again, since a link may have replaced the new folder. */
    return beneath_open(tree, path, O_PATH | O_DIRECTORY, rule);
}

int beneath_parent(int tree, const char *path, bool create, enum link_rule rule, const char **name)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = alloc_copy(path, slash ? (size_t)(slash - path) : 0);
    *name = slash ? slash + 1 : path;
    return beneath_folder(tree, parent, create, rule);
}
