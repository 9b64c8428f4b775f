#include "client/cli/files.h"

#include "client/cli/job_fields.h"
#include "common/base/alloc.h"
#include "common/base/base64.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

json_t *file_to_send(const char *operand, struct error *error)
{
    /* A file whose own name has a colon is taken whole. */
    const char *colon = access(operand, F_OK) == 0 ? NULL : strrchr(operand, ':');
    AUTO_FREE char *local = alloc_copy(operand, colon ? (size_t)(colon - operand) : strlen(operand));
    const char *place = colon ? colon + 1 : "";
    bool place_is_folder = *place == '\0' || place[strlen(place) - 1] == '/';
    AUTO_FREE char *path = alloc_printf("%s%s", place, place_is_folder ? basename(local) : "");

    AUTO_BUFFER struct buffer content = {0};
    if (buffer_read_file(&content, local, MAX_LOCAL_FILE_BYTES, error) < 0)
        return NULL;
    json_t *path_text = job_text(slice_of(path), error);
    if (!path_text)
        return NULL;

    json_t *file = alloc_checked(json_object());
    job_set(file, "path", path_text);
    job_set_bytes(file, "content", buffer_slice(&content));
    struct stat status;
    if (stat(local, &status) == 0 && (status.st_mode & S_IXUSR))
        job_set(file, "mode", json_string("755"));
    return file;
}

static int enter_folder(int *folder_fd, const char *name, int flags)
{
    if (mkdirat(*folder_fd, name, 0777) < 0 && errno != EEXIST)
        return -1;
    int inner = openat(*folder_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    close_at(folder_fd);
    *folder_fd = inner;
    return inner < 0 ? -1 : 0;
}

/* The sandbox's code chose `path`, so it may neither climb nor pass through a link. Sets errno. */
static int create_beneath(const char *folder, char *path)
{
    AUTO_CLOSE int folder_fd = AT_FDCWD;
    if (enter_folder(&folder_fd, folder, 0) < 0)
        return -1;
    for (char *name = strsep(&path, "/");; name = strsep(&path, "/")) {
        if (strcmp(name, "..") == 0) {
            errno = EPERM;
            return -1;
        }
        if (!path)
            return openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (*name != '\0' && enter_folder(&folder_fd, name, O_NOFOLLOW) < 0)
            return -1;
    }
}

int file_save_collected(const json_t *file, const char *folder, struct error *error)
{
    const char *path = json_string_value(json_member(file, "path"));
    struct slice encoded = json_slice(json_member(file, "content_base64"));
    AUTO_BUFFER struct buffer content = {0};
    if (!path)
        return error_set(error, EPROTO, "a collected file has no path");
    if (!encoded.data || !base64_decode(&content, encoded))
        return error_set(error, EFBIG, "%s was not brought back: it does not fit in the result", path);

    AUTO_FREE char *steps = alloc_string(path);
    AUTO_CLOSE int fd = create_beneath(folder, steps);
    for (size_t done = 0; fd >= 0;) {
        if (done == content.size)
            return 0;
        ssize_t written = write(fd, content.data + done, content.size - done);
        if (written < 0)
            break;
        done += (size_t)written;
    }
    return error_errno(error, "cannot save %s in %s", path, folder);
}
