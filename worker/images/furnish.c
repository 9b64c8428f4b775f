#include "worker/images/furnish.h"

#include "common/base/cleanup.h"
#include "common/linux/beneath.h"
#include "common/linux/erase.h"
#include "worker/guest/channel/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    LINE_BYTES = 4096,
};

DEFINE_CLEANUP(FILE *, fclose)

static int replace(int etc, const char *name, const char *content, struct error *error)
{
    if (erase(etc, name, error) < 0)
        return -error->number;
    AUTO_CLOSE int fd = openat(etc, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 || dprintf(fd, "%s", content) < 0 ? error_errno(error, "cannot write /etc/%s", name) : 0;
}

/* In both passwd and group, the id is the third field. */
static bool names_the_user(const char *line)
{
    const char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
    return second && strtol(second + 1, NULL, 10) == SANDBOX_UID;
}

static int add_account(int root, const char *path, const char *account, struct error *error)
{
    int fd = beneath_open(root, path, O_RDWR | O_CREAT | O_APPEND, LINKS_ROOTED);
    CLEANUP(fclose_at) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return error_errno(error, "cannot open /%s", path);
    bool is_line_open = false;
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file);) {
        if (names_the_user(line))
            return 0;
        is_line_open = !strchr(line, '\n');
    }
    return dprintf(fd, "%s%s", is_line_open ? "\n" : "", account) < 0
               ? error_errno(error, "cannot write /%s", path)
               : 0;
}

int furnish_image(int root, struct error *error)
{
    AUTO_CLOSE int etc = beneath_folder(root, "etc", true, LINKS_ROOTED);
    if (etc < 0)
        return error_errno(error, "cannot open the image's /etc");
    if (replace(etc, "hosts", SANDBOX_HOSTS_FILE, error) < 0 ||
        replace(etc, "hostname", SANDBOX_HOSTNAME "\n", error) < 0 ||
        add_account(root, "etc/passwd", SANDBOX_PASSWD_LINE, error) < 0)
        return -error->number;
    return add_account(root, "etc/group", SANDBOX_GROUP_LINE, error);
}
