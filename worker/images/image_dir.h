/*
 * The image directory, where imported images are kept. Any number of imports and workers may share it.
 *
 *   names/NAME               a link to its tree, replaced in one step; '+' stands for '/'
 *   trees/TOKEN/root/        the files, which never change
 *   trees/TOKEN/image.json   {"format", "env", "bytes", "imported_at"}
 *
 * Whoever uses or builds a tree holds a shared flock() on its folder. Only an unlocked tree is removed.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"

#include <jansson.h>
#include <sys/queue.h>

#define HOST_IMAGE "host" /* built in, and never in the directory */
#define IMAGE_NAMES "names"
#define IMAGE_TREES "trees"
#define IMAGE_ROOT "root"
#define IMAGE_RECORD "image.json"

enum {
    IMAGE_FORMAT = 1,
    IMAGE_MAX_NAME = 200, /* fits in a file name */
};

/* An open image. All its sandboxes share this struct, and so one descriptor. */
struct image {
    LIST_ENTRY(image) link;
    size_t users;
    int lock_fd;
    char *root;
    json_t *record;
    struct string_list env;
};

/* The directory's absolute path, which need not exist. NULL for a user with no home folder and no setting. */
char *image_dir_path(const struct settings *settings);

/* The path of an image's link, or NULL if no image can have this name. */
char *image_link(const char *dir, const char *name, struct error *error);

/* Adds the images' names in order. `dir` may be NULL, here and below. */
void image_list(const char *dir, struct string_list *names);

/* Keeps the image's files in place until image_close(), even if it is replaced. */
int image_open(const char *dir, const char *name, struct image **image, struct error *error);
void image_close(struct image *image);

/* Whether the image's sandboxes find `program` on their PATH. */
bool image_has_program(const struct image *image, const char *program);

DEFINE_CLEANUP(struct image *, image_close)

/* A tree that is being imported, and has no name yet. `fd` starts as -1. */
struct image_tree {
    const char *dir;
    char *path;
    int fd;
};

int image_tree_begin(struct image_tree *tree, const char *dir, struct error *error);

/* Points `link` at the tree, in place of any other tree. */
int image_tree_publish(struct image_tree *tree, const char *link, const json_t *record, struct error *error);

/* Also removes every tree that has neither a name nor a user, as this one has if it was not published. */
void image_tree_end(struct image_tree *tree);

int image_remove(const char *dir, const char *name, struct error *error);
