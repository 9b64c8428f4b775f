/*
 * Where imported images are kept, and how a worker reads them.
 *
 *   names/NAME               a link to its tree, replaced in one step; '+' stands for '/'
 *   trees/TOKEN/root/        the files, which never change
 *   trees/TOKEN/image.json   {"format", "env", "bytes", "imported_at"}
 *
 * Whoever uses or builds a tree holds a shared flock() on its folder, and only an unlocked one is removed.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"

#include <jansson.h>
#include <sys/queue.h>

#define STORE_HOST_IMAGE "host" /* built in, and never in the store */
#define STORE_NAMES "names"
#define STORE_TREES "trees"
#define STORE_ROOT "root"
#define STORE_RECORD "image.json"

enum {
    STORE_FORMAT = 1,
    STORE_MAX_NAME = 200, /* within a file's name */
};

/* All who have a tree open share one, so that its sandboxes hold one descriptor between them. */
struct image {
    LIST_ENTRY(image) link;
    size_t users;
    int lock_fd;
    char *root;
    json_t *record;
    struct string_list env;
};

/* An absolute path, which need not exist. NULL for a user with no home folder and no setting. */
char *store_place(const struct settings *settings);

/* The path of that image's link, or NULL with the reason that no image can have this name. */
char *store_link(const char *store, const char *name, struct error *error);

/* Adds the names, in order. `store` may be NULL, here and below. */
void store_list(const char *store, struct string_list *names);

/* Keeps the image's files in place until image_close(), even if it is replaced. */
int image_open(const char *store, const char *name, struct image **image, struct error *error);
void image_close(struct image *image);

/* Whether its sandboxes find `program` on their PATH. */
bool image_has_program(const struct image *image, const char *program);

DEFINE_CLEANUP(struct image *, image_close)
