#include "worker/runtime/native/warm/template_root.h"

#include "common/alloc/alloc.h"
#include "common/linux/mounts.h"
#include "worker/guest/channel/template_launch.h"
#include "worker/guest/channel/template_socket.h"
#include "worker/guest/confine/confine.h"
#include "worker/guest/startup/files.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* An exec keeps this much free beneath the stack. A job with a higher memory limit starts cold. */
#define STACK_ROOM ((rlim_t)64 << 30)

extern const char warm_library[];
extern const size_t warm_library_size;

/* setns() needs these. */
static const int capabilities[] = {CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_SYS_PTRACE};

static int add_own_files(struct error *error)
{
    static const char *const folders[] = {"proc", "tmp", "." SANDBOX_HOME, "." AGENT_CODE_DIR,
                                          "." WARM_WORKDIR};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (make_folders(folders[i], error) < 0)
            return -error->number;
    if (make_file("." WARM_SCRIPT, 0444, slice_of(""), error) < 0 ||
        make_file("." TEMPLATE_LIBRARY, 0555, (struct slice){warm_library, warm_library_size}, error) < 0)
        return -error->number;
    for (size_t i = 0; i < LENGTH_OF(startup_files); i++) {
        AUTO_FREE char *path = alloc_printf("." AGENT_CODE_DIR "/%s", startup_files[i].name);
        if (make_file(path, 0444, startup_file_bytes(&startup_files[i]), error) < 0)
            return -error->number;
    }
    /* Python remembers a folder's names for as long as its time is the same. */
    const struct timespec unlikely = {1, 234567000};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (utimensat(AT_FDCWD, folders[i], (struct timespec[2]){unlikely, unlikely}, 0) < 0)
            return error_errno(error, "cannot date %s", folders[i]);
    return mount_bind("/proc", "proc", error);
}

static int enter_root(const struct helper_root *root, struct error *error)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0)
        return error_errno(error, "cannot make namespaces");
    if (mount_tmpfs(HELPER_NEW_ROOT, "mode=755", error) < 0)
        return -error->number;
    if (chdir(HELPER_NEW_ROOT) < 0)
        return error_errno(error, "cannot enter " HELPER_NEW_ROOT);
    if (helper_root_add_image(root, error) < 0 || add_own_files(error) < 0 ||
        mount_read_only(".", 0, error) < 0 || mount_pivot_here(error) < 0)
        return -error->number;
    return chdir(WARM_WORKDIR) < 0 ? error_errno(error, "cannot enter " WARM_WORKDIR) : 0;
}

static int become_agents_user(const struct identity *identity)
{
    const uid_t uid = identity->agent_uid;
    const gid_t gid = identity->agent_gid;
    if (!identity->rootless && (setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return -1;
    uint32_t mask = 0;
    for (size_t i = 0; i < LENGTH_OF(capabilities); i++)
        mask |= CAP_TO_MASK(capabilities[i]);
    if (confine_set_capabilities(mask, mask) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH_OF(capabilities); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capabilities[i], 0, 0) < 0)
            return -1;
    return 0;
}

static int make_room_for_stack(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) < 0)
        return -1;
    limit.rlim_cur = MIN(limit.rlim_max, STACK_ROOM);
    return setrlimit(RLIMIT_STACK, &limit);
}

int template_root_enter(const struct helper_root *root, const struct identity *identity, struct error *error)
{
    umask(022);
    confine_reset_signals();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (enter_root(root, error) < 0)
        return -error->number;
    if (make_room_for_stack() < 0 || become_agents_user(identity) < 0)
        return error_errno(error, "cannot set the template's rights");
    return 0;
}
