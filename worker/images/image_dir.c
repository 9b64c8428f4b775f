#include "worker/images/image_dir.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/base/name.h"
#include "common/linux/beneath.h"
#include "common/linux/folder.h"
#include "common/linux/mounts.h"
#include "worker/guest/channel/launch.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    MAX_TRIES = 3,
};

static char *choose_dir(const struct settings *settings)
{
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (settings->image_dir)
        return alloc_string(settings->image_dir);
    if (settings->state_dir)
        return alloc_printf("%s/images", settings->state_dir);
    if (geteuid() == 0)
        return alloc_string("/var/lib/sandq/images");
    if (data && *data == '/')
        return alloc_printf("%s/sandq/images", data);
    return home && *home == '/' ? alloc_printf("%s/.local/share/sandq/images", home) : NULL;
}

char *image_dir_path(const struct settings *settings)
{
    AUTO_FREE char *dir = choose_dir(settings);
    if (!dir || *dir == '/')
        return TAKE_PTR(dir);
    AUTO_FREE char *here = get_current_dir_name();
    return here ? alloc_printf("%s/%s", here, dir) : NULL;
}

static char *replace(char *text, char old, char new)
{
    for (char *at = text; (at = strchr(at, old));)
        *at = new;
    return text;
}

char *image_link(const char *dir, const char *name, struct error *error)
{
    size_t size = strspn(name, ALPHANUMERIC "._-/:@");
    if (!isalnum((unsigned char)*name) || name[size] || size > IMAGE_MAX_NAME || strstr(name, "..")) {
        error_set(error, EINVAL,
                  "an image's name is at most %d letters, digits and . _ - / : @, starts with a letter or a "
                  "digit, and has no \"..\"",
                  IMAGE_MAX_NAME);
        return NULL;
    }
    if (strcmp(name, HOST_IMAGE) == 0 || !dir) {
        error_set(error, EINVAL,
                  dir ? "that is the built-in image" : "there is no home folder; set --image-dir");
        return NULL;
    }
    AUTO_FREE char *file = replace(alloc_string(name), '/', '+');
    return alloc_printf("%s/" IMAGE_NAMES "/%s", dir, file);
}

void image_list(const char *dir, struct string_list *names)
{
    AUTO_FREE char *path = dir ? alloc_printf("%s/" IMAGE_NAMES, dir) : NULL;
    AUTO_CLOSE int folder = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_STRING_LIST struct string_list files = {0};
    folder_list(folder, &files, &(struct error){0});
    for (size_t i = 0; i < files.count; i++)
        if (files.items[i][0] != '.')
            string_list_add(names, replace(files.items[i], '+', '/'));
}

static LIST_HEAD(, image) open_images;

static struct image *find_open(const char *tree)
{
    AUTO_FREE char *root = alloc_printf("%s/" IMAGE_ROOT, tree);
    struct image *image;
    LIST_FOREACH (image, &open_images, link)
        if (strcmp(image->root, root) == 0)
            break;
    return image;
}

static int open_link(const char *link, struct image **image, struct error *error)
{
    AUTO_FREE char *tree = realpath(link, NULL);
    struct image *shared = tree ? find_open(tree) : NULL;
    if (shared) {
        shared->users++;
        *image = shared;
        return 0;
    }
    AUTO_CLOSE int lock = tree ? open(tree, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0 || flock(lock, LOCK_SH | LOCK_NB) < 0)
        return errno == ENOENT
                   ? error_set(error, ENOENT, "it has not been imported (sandq-worker image import)")
                   : error_errno(error, "cannot open it");

    AUTO_FREE char *path = alloc_printf("%s/" IMAGE_RECORD, tree);
    json_auto_t *record = json_load_file(path, 0, NULL);
    if (!record)
        return error_set(error, EIO, "its record is damaged; import it again");
    json_int_t format = json_integer_value(json_object_get(record, "format"));
    if (format != IMAGE_FORMAT)
        return error_set(error, EPROTO,
                         "it is stored in format %lld, and this release reads %d; import it again", format,
                         IMAGE_FORMAT);

    struct image *opened = NEW(struct image);
    *opened = (struct image){.users = 1,
                             .lock_fd = TAKE_FD(lock),
                             .root = alloc_printf("%s/" IMAGE_ROOT, tree),
                             .record = json_incref(record)};
    LIST_INSERT_HEAD(&open_images, opened, link);
    const json_t *env = json_object_get(record, "env");
    for (size_t i = 0; i < json_array_size(env); i++)
        if (json_is_string(json_array_get(env, i)))
            string_list_add(&opened->env, json_string_value(json_array_get(env, i)));
    *image = opened;
    return 0;
}

int image_open(const char *dir, const char *name, struct image **image, struct error *error)
{
    AUTO_FREE char *link = image_link(dir, name, error);
    /* An import may remove the tree between reading the link and locking. The link has changed by then. */
    for (int tries = 0; link && tries < MAX_TRIES; tries++)
        if (open_link(link, image, error) == 0)
            return 0;
    return error_wrap(error, "the native image %s", name);
}

void image_close(struct image *image)
{
    if (!image || --image->users > 0)
        return;
    LIST_REMOVE(image, link);
    close(image->lock_fd);
    free(image->root);
    json_decref(image->record);
    string_list_release(&image->env);
    free(image);
}

bool image_has_program(const struct image *image, const char *program)
{
    const char *search = SANDBOX_PATH;
    for (size_t i = 0; i < image->env.count; i++)
        if (strncmp(image->env.items[i], "PATH=", strlen("PATH=")) == 0)
            search = image->env.items[i] + strlen("PATH=");

    AUTO_CLOSE int root = open(image->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *folders = alloc_string(strchr(program, '/') ? "" : search);
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = alloc_printf("./%s/%s", folder, program);
        AUTO_CLOSE int fd = beneath_open(root, path, O_PATH, LINKS_ROOTED);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR))
            return true;
    }
    return false;
}

/* The lock is held while a tree is made or named, so that a sweep never takes the tree for abandoned. */
static int lock_dir(const char *dir, struct error *error)
{
    AUTO_CLOSE int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return error_errno(error, "cannot lock %s", dir);
    return TAKE_FD(fd);
}

static bool is_named(const char *dir, const struct stat *tree)
{
    AUTO_STRING_LIST struct string_list names = {0};
    image_list(dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct error ignored;
        struct stat status;
        AUTO_FREE char *link = image_link(dir, names.items[i], &ignored);
        if (link && stat(link, &status) == 0 && status.st_ino == tree->st_ino)
            return true;
    }
    return false;
}

/* Removes the trees that have no name and no user. What it cannot remove is left for the next sweep. */
static void sweep(const char *dir)
{
    struct error ignored;
    AUTO_CLOSE int lock = lock_dir(dir, &ignored);
    AUTO_CLOSE int trees = openat(lock, IMAGE_TREES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRING_LIST struct string_list tokens = {0};
    folder_list(trees, &tokens, &ignored);
    for (size_t i = 0; i < tokens.count; i++) {
        struct stat status;
        AUTO_CLOSE int tree = openat(trees, tokens.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fstat(tree, &status) == 0 && !is_named(dir, &status) && flock(tree, LOCK_EX | LOCK_NB) == 0)
            folder_remove(trees, tokens.items[i], &ignored);
    }
}

int image_tree_begin(struct image_tree *tree, const char *dir, struct error *error)
{
    char token[TOKEN_TEXT_SIZE];
    AUTO_FREE char *names = alloc_printf("%s/" IMAGE_NAMES, dir);
    AUTO_FREE char *trees = alloc_printf("%s/" IMAGE_TREES, dir);
    if (token_generate(token, error) < 0 || make_folders(names, error) < 0 || make_folders(trees, error) < 0)
        return -error->number;
    AUTO_CLOSE int lock = lock_dir(dir, error);
    if (lock < 0)
        return -error->number;

    /* An image may hold secrets that its files' modes do not guard. */
    *tree = (struct image_tree){dir, alloc_printf("%s/%s", trees, token), -1};
    if (mkdir(tree->path, 0700) == 0)
        tree->fd = open(tree->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (tree->fd < 0 || flock(tree->fd, LOCK_SH) < 0)
        return error_errno(error, "cannot make %s", tree->path);
    return 0;
}

int image_tree_publish(struct image_tree *tree, const char *link, const json_t *record, struct error *error)
{
    AUTO_CLOSE int fd = openat(tree->fd, IMAGE_RECORD, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    /* After a power cut, a name must not lead to files that were never written. */
    if (fd < 0 || json_dumpfd(record, fd, JSON_INDENT(2)) < 0 || syncfs(fd) < 0)
        return error_errno(error, "cannot write to %s", tree->path);

    AUTO_FREE char *target = alloc_printf("../" IMAGE_TREES "/%s", basename(tree->path));
    AUTO_CLOSE int lock = lock_dir(tree->dir, error);
    if (lock < 0)
        return -error->number;
    if (symlinkat(target, tree->fd, "link") < 0 || renameat(tree->fd, "link", AT_FDCWD, link) < 0)
        return error_errno(error, "cannot make %s", link);
    return 0;
}

void image_tree_end(struct image_tree *tree)
{
    close_at(&tree->fd);
    if (tree->dir)
        sweep(tree->dir);
    free(tree->path);
}

int image_remove(const char *dir, const char *name, struct error *error)
{
    AUTO_FREE char *link = image_link(dir, name, error);
    if (!link)
        return -error->number;
    if (unlink(link) < 0)
        return errno == ENOENT ? error_set(error, ENOENT, "there is no such image in %s", dir)
                               : error_errno(error, "cannot remove %s", link);
    sweep(dir);
    return 0;
}
