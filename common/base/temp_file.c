#include "common/base/temp_file.h"

#include "common/base/variable.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int temp_file_open(struct error *error)
{
    /* The default is not /tmp, which is often in memory itself. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sandq-XXXXXX", variable_value("TMPDIR") ?: "/var/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot make the temporary file %s (set TMPDIR)", path);
    unlink(path);
    return fd;
}

int temp_file_write(int fd, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(fd, bytes.data + done, bytes.size - done);
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}
