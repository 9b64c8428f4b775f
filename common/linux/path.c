#include "common/linux/path.h"

#include "common/alloc/alloc.h"

char *path_normalise(const char *path)
{
    char *normal = alloc_zeroed(strlen(path) + 2, 1);
    size_t used = 0;
    while (*(path += strspn(path, "/"))) {
        struct slice part = {path, strcspn(path, "/")};
        path += part.size;
        if (slice_is(part, "..")) {
            while (used > 0 && normal[--used] != '/')
                ;
        } else if (!slice_is(part, ".")) {
            normal[used++] = '/';
            memcpy(normal + used, part.data, part.size);
            used += part.size;
        }
    }
    normal[0] = '/';
    normal[used > 0 ? used : 1] = '\0';
    return normal;
}

bool path_is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

const char *path_beneath(const char *folder, const char *path)
{
    if (strcmp(folder, "/") == 0)
        return strcmp(path, "/") == 0 ? "" : path;
    size_t length = strlen(folder);
    if (strncmp(folder, path, length) != 0 || (path[length] != '\0' && path[length] != '/'))
        return NULL;
    return path + length;
}
