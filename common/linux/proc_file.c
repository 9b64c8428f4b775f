#include "common/linux/proc_file.h"

#include "common/base/cleanup.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

const char *proc_file_read(pid_t pid, const char *name, char text[PROC_FILE_SIZE])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return proc_file_reread(fd, text);
}

const char *proc_file_reread(int fd, char text[PROC_FILE_SIZE])
{
    ssize_t got = fd < 0 ? 0 : pread(fd, text, PROC_FILE_SIZE - 1, 0);
    text[got > 0 ? got : 0] = '\0';
    return text;
}

const char *proc_file_after(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; *line;) {
        if (strncmp(line, key, length) == 0)
            return line + length;
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    return "";
}

int64_t proc_file_number(const char *text, const char *key)
{
    return strtoll(proc_file_after(text, key), NULL, 10);
}
