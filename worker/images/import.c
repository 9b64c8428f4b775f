/*
 * A pipe can be read only once, and a tar tells what it is only by its end. So every tar is first unpacked as
 * if it were a root file system. If that turns out to hold a manifest, it moves aside and its layers are
 * unpacked.
 */
#include "worker/images/import.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/erase.h"
#include "worker/images/blob.h"
#include "worker/images/draft.h"
#include "worker/images/furnish.h"
#include "worker/images/manifest.h"
#include "worker/images/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#define SET_ASIDE "source"

enum {
    MAX_ENV_BYTES = 65536, /* every job's environment repeats it */
};

struct import {
    const char *name;
    struct draft draft;
    struct unpacking unpacking;
    struct manifest manifest;
};

static void import_release(struct import *import)
{
    manifest_release(&import->manifest);
    close_at(&import->unpacking.root);
    draft_end(&import->draft);
}

static int start_root(struct import *import, struct error *error)
{
    int tree = import->draft.fd;
    int root = mkdirat(tree, STORE_ROOT, 0755) < 0 ? -1 : openat(tree, STORE_ROOT, O_PATH | O_CLOEXEC);
    import->unpacking = (struct unpacking){.root = root};
    return root < 0 ? error_errno(error, "cannot write to %s", import->draft.path) : 0;
}

static int add_layer(struct import *import, int folder, size_t index, struct error *error)
{
    const json_t *digests = json_member(json_member(import->manifest.config, "rootfs"), "diff_ids");
    if (json_array_size(digests) != import->manifest.layers.count)
        return error_set(error, EBADMSG, "the image's configuration lists %zu layers",
                         json_array_size(digests));
    char digest[SHA256_TEXT_SIZE];
    AUTO_CLOSE int fd = blob_open(folder, import->manifest.layers.items[index], error);
    if (fd < 0 || unpack_layer(&import->unpacking, fd, digest, error) < 0)
        return -error->number;
    AUTO_FREE char *found = alloc_printf("sha256:%s", digest);
    if (!slice_is(json_slice(json_array_get(digests, index)), found))
        return error_set(error, EBADMSG, "it does not match its digest in the image's configuration");
    return 0;
}

static int unpack_layers(struct import *import, int folder, struct error *error)
{
    if (manifest_read(folder, import->name, &import->manifest, error) < 0 || start_root(import, error) < 0)
        return -error->number;
    for (size_t i = 0; i < import->manifest.layers.count; i++)
        if (add_layer(import, folder, i, error) < 0)
            return error_wrap(error, "layer %zu of %zu", i + 1, import->manifest.layers.count);
    return 0;
}

static int unpack_source(struct import *import, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return manifest_is_present(fd)
                   ? unpack_layers(import, fd, error)
                   : error_set(error, EINVAL,
                               "the folder is no OCI layout; pipe a root file system in as a tar");

    if (start_root(import, error) < 0 || unpack_tar(&import->unpacking, fd, error) < 0)
        return -error->number;
    if (!manifest_is_present(import->unpacking.root))
        return 0;
    AUTO_CLOSE int folder = TAKE_FD(import->unpacking.root);
    if (renameat(import->draft.fd, STORE_ROOT, import->draft.fd, SET_ASIDE) < 0)
        return error_errno(error, "cannot write to %s", import->draft.path);
    return unpack_layers(import, folder, error) < 0 ? -error->number
                                                    : erase(import->draft.fd, SET_ASIDE, error);
}

static int publish(struct import *import, const char *link, struct error *error)
{
    AUTO_JSON json_t *env = alloc_checked(json_array());
    json_t *variable, *variables = json_member(json_member(import->manifest.config, "config"), "Env");
    size_t i;
    json_array_foreach (variables, i, variable)
        if (json_is_string(variable) && strchr(json_string_value(variable), '='))
            json_array_append(env, variable);
    if (json_text_size(env) > MAX_ENV_BYTES)
        return error_set(error, E2BIG, "its ENV is larger than %d bytes", MAX_ENV_BYTES);

    AUTO_JSON json_t *record =
        alloc_checked(json_pack("{si sO sI sI}", "format", STORE_FORMAT, "env", env, "bytes",
                                (json_int_t)import->unpacking.bytes, "imported_at", (json_int_t)time(NULL)));
    return draft_publish(&import->draft, link, record, error);
}

int image_import(const char *store, const char *name, const char *source, struct error *error)
{
    AUTO_FREE char *link = store_link(store, name, error);
    if (!link)
        return -error->number;
    AUTO_CLOSE int fd = strcmp(source, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", source);

    CLEANUP(import_release) struct import import = {.name = name, .draft = DRAFT_EMPTY, .unpacking.root = -1};
    if (draft_begin(&import.draft, store, error) < 0 || unpack_source(&import, fd, error) < 0)
        return -error->number;
    if (import.unpacking.entries == 0)
        return error_set(error, EINVAL, "it holds no file");
    return furnish_image(import.unpacking.root, error) < 0 ? -error->number : publish(&import, link, error);
}
