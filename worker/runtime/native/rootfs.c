/*
 * The root is a skeleton of mount points on a small tmpfs. Jobs see it through a read-only mount, while the
 * agent keeps a descriptor into the writable one, for source files. Every place that a job can write is a
 * folder of a second tmpfs, the disk, so one size bounds them all.
 */
#include "worker/runtime/native/rootfs.h"

#include "common/base/alloc.h"
#include "worker/channel/launch.h"
#include "worker/runtime/capacity.h"
#include "worker/runtime/native/mountinfo.h"
#include "worker/runtime/native/mounts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define CPU_FOLDER "sys/devices/system/cpu"

static const struct place {
    const char *on_disk, *path;
    mode_t mode;
} places[] = {
    {STAGE_DISK "/tmp", AGENT_DISK_DIR, 01777},
    {STAGE_DISK "/home", SANDBOX_HOME, 0755},
    {STAGE_DISK "/shm", "/dev/shm", 01777},
};

/* Readable by anyone, and about the host. The rest of its kind only the host's root may open. */
static const char *const masked_files[] = {"proc/cmdline", "proc/keys", "proc/key-users", "proc/sched_debug"};

static bool overlap(const char *a, const char *b)
{
    return path_beneath(a, b) || path_beneath(b, a);
}

static bool is_on_disk_already(const char *workdir)
{
    for (size_t i = 0; i < LENGTH_OF(places); i++)
        if (path_beneath(places[i].path, workdir))
            return true;
    return false;
}

static const char *find_obstacle(const struct stage *stage, const char *workdir)
{
    static const char *const reserved[] = {"/proc", "/sys", AGENT_CODE_DIR, SANDBOX_HOME};
    for (size_t i = 0; i < LENGTH_OF(reserved); i++)
        if (overlap(reserved[i], workdir))
            return reserved[i] + 1;
    for (size_t i = 0; i < stage->count; i++)
        if (path_beneath(stage->entries[i].name, workdir + 1))
            return stage->entries[i].name;
    return NULL;
}

int rootfs_check_workdir(const struct stage *stage, const char *workdir, struct error *error)
{
    if (strlen(workdir) > ROOTFS_MAX_WORKDIR)
        return error_set(error, ENAMETOOLONG, "it is longer than %d bytes", ROOTFS_MAX_WORKDIR);
    for (const char *name = workdir; *name; name += strcspn(name, "/"))
        if (strcspn(++name, "/") > NAME_MAX)
            return error_set(error, ENAMETOOLONG, "a name in it is longer than %d bytes", NAME_MAX);
    const char *obstacle = is_on_disk_already(workdir) ? NULL : find_obstacle(stage, workdir);
    if (obstacle)
        return error_set(error, EINVAL, "it would be in, or would cover, the sandbox's /%s", obstacle);
    return 0;
}

static int enter(const char *path, struct error *error)
{
    return chdir(path) < 0 ? error_errno(error, "cannot enter %s", path) : 0;
}

/* libc counts the CPUs here, and pools that start a process for each of the host's would pass `pids`. */
static int describe_cpus(const struct limits *limits, struct error *error)
{
    char online[32];
    snprintf(online, sizeof online, "0-%d\n", capacity_cores(limits->of[LIMIT_CPUS]) - 1);
    if (make_folders(CPU_FOLDER, error) < 0)
        return -error->number;
    return make_file(CPU_FOLDER "/online", 0444, slice_of(online), error);
}

static int build_skeleton(const struct stage *stage, const struct limits *limits, const char *workdir,
                          struct error *error)
{
    if (mount_tmpfs(STAGE_SKELETON, "mode=755", error) < 0 || enter(STAGE_SKELETON, error) < 0)
        return -error->number;
    for (size_t i = 0; i < stage->count; i++) {
        const struct stage_entry *entry = &stage->entries[i];
        if ((entry->link ? make_link(entry->name, entry->link, error) : make_folders(entry->name, error)) < 0)
            return -error->number;
    }
    static const char *const folders[] = {"proc", "." AGENT_CODE_DIR, "." AGENT_DISK_DIR, "." SANDBOX_HOME};
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (make_folders(folders[i], error) < 0)
            return -error->number;
    if (!is_on_disk_already(workdir) && make_folders(workdir + 1, error) < 0)
        return -error->number;
    return describe_cpus(limits, error);
}

static int mount_image(const struct stage *stage, struct error *error)
{
    if (mount_bind(STAGE_SKELETON, STAGE_ROOT, error) < 0 || mount_seal(STAGE_ROOT, 0, error) < 0 ||
        enter(STAGE_ROOT, error) < 0)
        return -error->number;
    for (size_t i = 0; i < stage->count; i++) {
        char source[sizeof STAGE_IMAGE + NAME_MAX + 1];
        snprintf(source, sizeof source, STAGE_IMAGE "/%s", stage->entries[i].name);
        if (!stage->entries[i].link && mount_bind(source, stage->entries[i].name, error) < 0)
            return -error->number;
    }
    return 0;
}

static int make_users_folder(const char *path, mode_t mode, struct error *error)
{
    if (mkdir(path, mode) < 0 || chown(path, SANDBOX_UID, SANDBOX_UID) < 0)
        return errno == EEXIST ? 0 : error_errno(error, "cannot make %s", path);
    return 0;
}

static int mount_place(const struct place *place, struct error *error)
{
    if (make_users_folder(place->on_disk, place->mode, error) < 0)
        return -error->number;
    return mount_bind(place->on_disk, place->path + 1, error);
}

static int make_workdir_on_disk(const char *workdir, struct error *error)
{
    for (const char *end = workdir; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *folder = alloc_copy(workdir + 1, (size_t)(end - workdir - 1));
        if (make_users_folder(folder, 0755, error) < 0)
            return -error->number;
    }
    return 0;
}

static int mount_disk(const struct limits *limits, const char *workdir, struct error *error)
{
    struct disk_size size = capacity_disk(limits);
    char options[96];
    snprintf(options, sizeof options, "mode=755,size=%" PRId64 ",nr_inodes=%" PRId64, size.bytes,
             size.inodes);
    if (mount_tmpfs(STAGE_DISK, options, error) < 0)
        return -error->number;
    for (size_t i = 0; i < LENGTH_OF(places); i++)
        if (mount_place(&places[i], error) < 0)
            return -error->number;
    if (is_on_disk_already(workdir))
        return make_workdir_on_disk(workdir, error);
    return mount_place(&(struct place){STAGE_DISK "/work", workdir, 0755}, error);
}

static int mount_kernel_files(const struct stage *stage, struct error *error)
{
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC | stage->proc_flags, NULL) < 0)
        return error_errno(error, "cannot mount /proc");
    for (size_t i = 0; i < LENGTH_OF(masked_files); i++)
        if (mount_bind("dev/null", masked_files[i], error) < 0 && error->number != ENOENT)
            return -error->number;
    /* The host has only a few thousand terminals for everyone. */
    if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620,max=32") < 0)
        return error_errno(error, "cannot mount /dev/pts");
    return 0;
}

int rootfs_enter(const struct stage *stage, const struct limits *limits, const char *workdir,
                 int *code_dir_fd, struct error *error)
{
    if (build_skeleton(stage, limits, workdir, error) < 0)
        return -error->number;
    AUTO_CLOSE int code_dir = open("." AGENT_CODE_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (code_dir < 0)
        return error_errno(error, "cannot open " AGENT_CODE_DIR);

    if (mount_image(stage, error) < 0 || mount_disk(limits, workdir, error) < 0 ||
        mount_kernel_files(stage, error) < 0 || mount_pivot_here(error) < 0 || enter(workdir, error) < 0)
        return -error->number;
    *code_dir_fd = TAKE_FD(code_dir);
    return 0;
}
