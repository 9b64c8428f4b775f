#include "worker/images/store.h"

#include "common/alloc/alloc.h"
#include "common/base/name.h"
#include "common/linux/beneath.h"
#include "worker/guest/channel/launch.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    MAX_TRIES = 3,
};

static char *choose_place(const struct settings *settings)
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

char *store_place(const struct settings *settings)
{
    AUTO_FREE char *place = choose_place(settings);
    if (!place || *place == '/')
        return TAKE_PTR(place);
    AUTO_FREE char *here = get_current_dir_name();
    return here ? alloc_printf("%s/%s", here, place) : NULL;
}

static char *replace(char *text, char old, char new)
{
    for (char *at = text; (at = strchr(at, old));)
        *at = new;
    return text;
}

char *store_link(const char *store, const char *name, struct error *error)
{
    size_t size = strspn(name, ALPHANUMERIC "._-/:@");
    if (!isalnum((unsigned char)*name) || name[size] || size > STORE_MAX_NAME || strstr(name, "..")) {
        error_set(error, EINVAL,
                  "an image's name is at most %d letters, digits and . _ - / : @, starts with a letter or a "
                  "digit, and has no \"..\"",
                  STORE_MAX_NAME);
        return NULL;
    }
    if (strcmp(name, STORE_HOST_IMAGE) == 0 || !store) {
        error_set(error, EINVAL,
                  store ? "that is the built-in image" : "there is no home folder; set --image-dir");
        return NULL;
    }
    AUTO_FREE char *file = replace(alloc_string(name), '/', '+');
    return alloc_printf("%s/" STORE_NAMES "/%s", store, file);
}

void store_list(const char *store, struct string_list *names)
{
    AUTO_FREE char *path = store ? alloc_printf("%s/" STORE_NAMES, store) : NULL;
    AUTO_FREE struct dirent **entries = NULL;
    int count = path ? scandir(path, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            string_list_add(names, replace(entries[i]->d_name, '+', '/'));
        free(entries[i]);
    }
}

static LIST_HEAD(, image) open_images;

static bool share_if_open(const char *tree, struct image **image)
{
    AUTO_FREE char *root = alloc_printf("%s/" STORE_ROOT, tree);
    struct image *each;
    LIST_FOREACH (each, &open_images, link) {
        if (strcmp(each->root, root) == 0) {
            each->users++;
            *image = each;
            return true;
        }
    }
    return false;
}

static int hold(const char *link, struct image **image, struct error *error)
{
    AUTO_FREE char *tree = realpath(link, NULL);
    if (tree && share_if_open(tree, image))
        return 0;
    AUTO_CLOSE int lock = tree ? open(tree, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0 || flock(lock, LOCK_SH | LOCK_NB) < 0)
        return errno == ENOENT
                   ? error_set(error, ENOENT, "it has not been imported (sandq-worker image import)")
                   : error_errno(error, "cannot open it");

    AUTO_FREE char *path = alloc_printf("%s/" STORE_RECORD, tree);
    json_auto_t *record = json_load_file(path, 0, NULL);
    if (!record)
        return error_set(error, EIO, "its record is damaged; import it again");
    json_int_t format = json_integer_value(json_object_get(record, "format"));
    if (format != STORE_FORMAT)
        return error_set(error, EPROTO,
                         "it is stored in format %lld, and this release reads %d; import it again", format,
                         STORE_FORMAT);

    struct image *held = NEW(struct image);
    *held = (struct image){.users = 1,
                           .lock_fd = TAKE_FD(lock),
                           .root = alloc_printf("%s/" STORE_ROOT, tree),
                           .record = json_incref(record)};
    LIST_INSERT_HEAD(&open_images, held, link);
    const json_t *env = json_object_get(record, "env");
    for (size_t i = 0; i < json_array_size(env); i++)
        if (json_is_string(json_array_get(env, i)))
            string_list_add(&held->env, json_string_value(json_array_get(env, i)));
    *image = held;
    return 0;
}

int image_open(const char *store, const char *name, struct image **image, struct error *error)
{
    AUTO_FREE char *link = store_link(store, name, error);
    /* An import may remove the tree between the look at the link and the lock. The link is new by then. */
    for (int tries = 0; link && tries < MAX_TRIES; tries++)
        if (hold(link, image, error) == 0)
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
