#include "common/linux/mountinfo.h"

#include <string.h>

/* The kernel writes white space and backslashes as \ooo. */
static const char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return text;
}

static bool parse_line(char *line, struct mount_entry *entry)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");

    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!point || !tail)
        return false;
    *entry = (struct mount_entry){unescape(root), unescape(point), type, tail};
    return true;
}

bool mountinfo_next(char **text, struct mount_entry *entry)
{
    for (char *line; (line = strsep(text, "\n"));)
        if (parse_line(line, entry))
            return true;
    return false;
}
