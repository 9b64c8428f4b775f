/*
 * A pipe can be read only once, and a tar shows what it is only by its end. So every tar is first unpacked as
 * a root file system. If that holds a manifest, it is moved aside and its layers are unpacked.
 */
#include "worker/images/import.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/beneath.h"
#include "common/linux/folder.h"
#include "worker/guest/channel/launch.h"
#include "worker/images/image_dir.h"
#include "worker/images/oci_layout.h"
#include "worker/images/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define SOURCE_FOLDER "source"

enum {
    LINE_BYTES = 4096,
    MAX_ENV_BYTES = 65536, /* every job's environment repeats it */
};

DEFINE_CLEANUP(FILE *, fclose)

static int replace_file(int etc, const char *name, const char *content, struct error *error)
{
    if (folder_remove(etc, name, error) < 0)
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

/* Adds the host name, as an engine does when it starts a container, and the sandbox's user. */
static int add_etc_files(int root, struct error *error)
{
    AUTO_CLOSE int etc = beneath_folder(root, "etc", true, LINKS_ROOTED);
    if (etc < 0)
        return error_errno(error, "cannot open the image's /etc");
    if (replace_file(etc, "hosts", SANDBOX_HOSTS_FILE, error) < 0 ||
        replace_file(etc, "hostname", SANDBOX_HOSTNAME "\n", error) < 0 ||
        add_account(root, "etc/passwd", SANDBOX_PASSWD_LINE, error) < 0)
        return -error->number;
    return add_account(root, "etc/group", SANDBOX_GROUP_LINE, error);
}

struct image_import {
    const char *name;
    struct image_tree tree;
    struct unpacking unpacking;
    struct oci_manifest manifest;
};

static void import_release(struct image_import *import)
{
    oci_manifest_release(&import->manifest);
    close_at(&import->unpacking.root);
    image_tree_end(&import->tree);
}

static int start_root(struct image_import *import, struct error *error)
{
    int tree = import->tree.fd;
    int root = mkdirat(tree, IMAGE_ROOT, 0755) < 0 ? -1 : openat(tree, IMAGE_ROOT, O_PATH | O_CLOEXEC);
    import->unpacking = (struct unpacking){.root = root};
    return root < 0 ? error_errno(error, "cannot write to %s", import->tree.path) : 0;
}

static int add_layer(struct image_import *import, int folder, size_t index, struct error *error)
{
    const json_t *digests = json_member(json_member(import->manifest.config, "rootfs"), "diff_ids");
    if (json_array_size(digests) != import->manifest.layers.count)
        return error_set(error, EBADMSG, "the image's configuration lists %zu layers",
                         json_array_size(digests));
    char digest[SHA256_TEXT_SIZE];
    AUTO_CLOSE int fd = oci_blob_open(folder, import->manifest.layers.items[index], error);
    if (fd < 0 || unpack_layer(&import->unpacking, fd, digest, error) < 0)
        return -error->number;
    AUTO_FREE char *found = alloc_printf("sha256:%s", digest);
    if (!slice_is(json_slice(json_array_get(digests, index)), found))
        return error_set(error, EBADMSG, "it does not match its digest in the image's configuration");
    return 0;
}

static int unpack_layers(struct image_import *import, int folder, struct error *error)
{
    if (oci_manifest_read(folder, import->name, &import->manifest, error) < 0 ||
        start_root(import, error) < 0)
        return -error->number;
    for (size_t i = 0; i < import->manifest.layers.count; i++)
        if (add_layer(import, folder, i, error) < 0)
            return error_wrap(error, "layer %zu of %zu", i + 1, import->manifest.layers.count);
    return 0;
}

static int unpack_source(struct image_import *import, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return oci_layout_is_present(fd)
                   ? unpack_layers(import, fd, error)
                   : error_set(error, EINVAL,
                               "the folder is no OCI layout; pipe a root file system in as a tar");

    if (start_root(import, error) < 0 || unpack_tar(&import->unpacking, fd, error) < 0)
        return -error->number;
    if (!oci_layout_is_present(import->unpacking.root))
        return 0;
    AUTO_CLOSE int folder = TAKE_FD(import->unpacking.root);
    if (renameat(import->tree.fd, IMAGE_ROOT, import->tree.fd, SOURCE_FOLDER) < 0)
        return error_errno(error, "cannot write to %s", import->tree.path);
    return unpack_layers(import, folder, error) < 0 ? -error->number
                                                    : folder_remove(import->tree.fd, SOURCE_FOLDER, error);
}

static int publish(struct image_import *import, const char *link, struct error *error)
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
        alloc_checked(json_pack("{si sO sI sI}", "format", IMAGE_FORMAT, "env", env, "bytes",
                                (json_int_t)import->unpacking.bytes, "imported_at", (json_int_t)time(NULL)));
    return image_tree_publish(&import->tree, link, record, error);
}

int image_import(const char *dir, const char *name, const char *source, struct error *error)
{
    AUTO_FREE char *link = image_link(dir, name, error);
    if (!link)
        return -error->number;
    AUTO_CLOSE int fd = strcmp(source, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(source, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", source);

    CLEANUP(import_release) struct image_import import = {.name = name, .tree.fd = -1, .unpacking.root = -1};
    if (image_tree_begin(&import.tree, dir, error) < 0 || unpack_source(&import, fd, error) < 0)
        return -error->number;
    if (import.unpacking.entries == 0)
        return error_set(error, EINVAL, "it holds no file");
    return add_etc_files(import.unpacking.root, error) < 0 ? -error->number : publish(&import, link, error);
}
