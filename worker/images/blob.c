#include "worker/images/blob.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"
#include "common/linux/beneath.h"
#include "worker/images/tar_stream.h"

#include <fcntl.h>
#include <sys/stat.h>

#define BLOBS "blobs/sha256/"

enum {
    MAX_JSON_BYTES = 4 << 20, /* what registries take */
    DIGITS = SHA256_TEXT_SIZE - 1,
};

static bool is_digest(const char *text, const char *ending)
{
    return strspn(text, "0123456789abcdef") == DIGITS && strcmp(text + DIGITS, ending) == 0;
}

static int check_digest(int fd, const char *path, struct error *error)
{
    const char *name = basename(path);
    char digest[SHA256_TEXT_SIZE];
    if (!is_digest(name, "") && !is_digest(name, ".json"))
        return 0;
    if (file_digest(fd, digest, error) < 0)
        return -error->number;
    return strncmp(digest, name, DIGITS) == 0 ? 0 : error_set(error, EBADMSG, "it does not match its digest");
}

int blob_open(int folder, const char *path, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = beneath_open(folder, path, O_RDONLY | O_NONBLOCK, LINKS_ROOTED);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %.200s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%.200s is not a file", path);
    return check_digest(fd, path, error) < 0 ? error_wrap(error, "%.200s", path) : TAKE_FD(fd);
}

json_t *blob_read_json(int folder, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = blob_open(folder, path, error);
    if (fd < 0)
        return NULL;
    AUTO_FREE char *text = alloc_zeroed(MAX_JSON_BYTES + 1, 1);
    ssize_t size = read(fd, text, MAX_JSON_BYTES + 1);
    json_t *value = size >= 0 && size <= MAX_JSON_BYTES ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
    if (!value)
        error_set(error, EINVAL, "%.200s is not JSON of at most %d bytes", path, MAX_JSON_BYTES);
    return value;
}

char *blob_path(const json_t *descriptor, struct error *error)
{
    static const char algorithm[] = "sha256:";
    const char *digest = json_string_value(json_object_get(descriptor, "digest"));
    if (digest && strncmp(digest, algorithm, strlen(algorithm)) == 0 &&
        is_digest(digest + strlen(algorithm), ""))
        return alloc_printf(BLOBS "%s", digest + strlen(algorithm));
    error_set(error, EINVAL, "\"%.100s\" is not a SHA-256 digest", digest ? digest : "");
    return NULL;
}
