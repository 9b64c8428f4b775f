#include "worker/runtime/native/rootfs/identity.h"

#include "common/alloc/alloc.h"
#include "common/linux/kernel_file.h"
#include "worker/guest/channel/launch.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>

/* This file stays empty. A worker locks the range of bytes whose offsets are its ids. */
#define LOCK_PATH "/run/sandq-uids.lock"

enum {
    MAX_BLOCKS = 1024,
};

int identity_claim(int64_t first_uid, struct identity *identity, struct error *error)
{
    if (geteuid() != 0) {
        *identity = (struct identity){true, geteuid(), getegid(), -1};
        return 0;
    }
    AUTO_CLOSE int fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_errno(error, "cannot open " LOCK_PATH);

    for (int64_t block = 0; block < MAX_BLOCKS; block++) {
        int64_t first = first_uid + block * IDENTITY_BLOCK_SIZE;
        struct flock lock = {.l_type = F_WRLCK, .l_start = first, .l_len = IDENTITY_BLOCK_SIZE};
        if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
            *identity = (struct identity){false, (uid_t)first, (gid_t)first, TAKE_FD(fd)};
            return 0;
        }
    }
    return error_errno(error, "cannot claim user ids in " LOCK_PATH);
}

static int map_one_id(int process, uid_t uid, gid_t gid, const struct identity *identity, struct error *error)
{
    if (kernel_file_write(process, "setgroups", error, "deny") < 0 ||
        kernel_file_write(process, "uid_map", error, "%u %u 1", uid, identity->agent_uid) < 0)
        return -error->number;
    return kernel_file_write(process, "gid_map", error, "%u %u 1", gid, identity->agent_gid);
}

int identity_take_rights(const struct identity *identity, struct error *error)
{
    if (identity->rootless) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
            return error_errno(error, "cannot make a user namespace");
        AUTO_CLOSE int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
        return map_one_id(self, identity->agent_uid, identity->agent_gid, identity, error);
    }
    /* The capabilities must outlast the change of user around each clone (see launcher.c). */
    if (setgroups(0, NULL) < 0 || prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return error_errno(error, "cannot prepare to change users");
    return 0;
}

int identity_map(const struct identity *identity, pid_t pid, uid_t job_uid, struct error *error)
{
    AUTO_FREE char *path = alloc_printf("/proc/%d", pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return error_errno(error, "cannot open %s", path);
    if (identity->rootless)
        return map_one_id(process, SANDBOX_UID, SANDBOX_UID, identity, error);

    AUTO_FREE char *map = alloc_printf("0 %u 1\n%d %u 1", identity->agent_uid, SANDBOX_UID, job_uid);
    if (kernel_file_write(process, "uid_map", error, "%s", map) < 0 ||
        kernel_file_write(process, "gid_map", error, "%s", map) < 0)
        return error_wrap(error, "cannot use the ids from --first-uid");
    return 0;
}
