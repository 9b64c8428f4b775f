/* Files are removed. The rarer leavings are only looked for, since the worker then takes a new sandbox. */
#include "worker/guest/agent/files/wipe.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/erase.h"
#include "worker/guest/channel/file_ops.h"

#include <fcntl.h>
#include <mqueue.h>
#include <stdbool.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/xattr.h>

enum {
    ONE_SMALLEST_QUEUE_BYTES = 150, /* the kernel counts 97 for it */
};

const char *const wipe_places[] = {FILE_PLACES, NULL};

static bool has_system_v_objects(void)
{
    struct shm_info segments = {0};
    struct msginfo queues = {0};
    struct seminfo semaphores = {0};
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    msgctl(0, MSG_INFO, (struct msqid_ds *)&queues);
    semctl(0, 0, SEM_INFO, &semaphores);
    return segments.used_ids > 0 || queues.msgpool > 0 || semaphores.semusz > 0;
}

/* Nothing lists them, but each counts toward the user's limit, so this leaves room for just one. */
static bool has_message_queues(void)
{
    static const char name[] = "/sandq-probe";
    if (setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){ONE_SMALLEST_QUEUE_BYTES, ONE_SMALLEST_QUEUE_BYTES}) < 0)
        return false; /* there was less room than that */
    AUTO_CLOSE int queue =
        mq_open(name, O_RDONLY | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
    return queue < 0 ? errno != ENOSYS : mq_unlink(name) < 0;
}

/* A closed connection holds its port for a minute. */
static bool has_waiting_ports(void)
{
    char text[512] = "";
    AUTO_CLOSE int fd = open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && !strstr(text, " tw 0 ");
}

/* Labels are the system's. */
static bool has_attributes(const char *path)
{
    char names[1024];
    ssize_t size = listxattr(path, names, sizeof names);
    for (const char *name = names; name - names < size; name += strlen(name) + 1)
        if (strncmp(name, "security.", strlen("security.")) != 0)
            return true;
    return size < 0 && errno != ENOTSUP;
}

static int wipe_place(const char *path)
{
    return has_attributes(path) ? ERRNO_CHANGED : file_erase_contents(AT_FDCWD, path);
}

int wipe_sandbox(void)
{
    if (has_system_v_objects() || has_message_queues() || has_waiting_ports())
        return ERRNO_CHANGED;
    int failure = wipe_place(".");
    for (const char *const *place = wipe_places; *place && !failure; place++)
        failure = wipe_place(*place);

    /* The working directory may have been within a place. */
    struct stat workdir;
    return failure || (stat(".", &workdir) == 0 && workdir.st_nlink > 0) ? failure : ERRNO_CHANGED;
}
