#include "worker/images/draft.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/linux/erase.h"
#include "common/linux/mounts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* Held while a tree is made or named, so that a sweep never takes it for abandoned. */
static int lock_store(const char *store, struct error *error)
{
    AUTO_CLOSE int fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return error_errno(error, "cannot lock %s", store);
    return TAKE_FD(fd);
}

static bool is_named(const char *store, const struct stat *tree)
{
    AUTO_STRING_LIST struct string_list names = {0};
    store_list(store, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct error ignored;
        struct stat status;
        AUTO_FREE char *link = store_link(store, names.items[i], &ignored);
        if (link && stat(link, &status) == 0 && status.st_ino == tree->st_ino)
            return true;
    }
    return false;
}

/* What it cannot remove is left for the next one. */
static void sweep(const char *store)
{
    struct error ignored;
    AUTO_CLOSE int lock = lock_store(store, &ignored);
    AUTO_CLOSE int trees = openat(lock, STORE_TREES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRING_LIST struct string_list tokens = {0};
    list_folder(trees, &tokens, &ignored);
    for (size_t i = 0; i < tokens.count; i++) {
        struct stat status;
        AUTO_CLOSE int tree = openat(trees, tokens.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fstat(tree, &status) == 0 && !is_named(store, &status) && flock(tree, LOCK_EX | LOCK_NB) == 0)
            erase(trees, tokens.items[i], &ignored);
    }
}

int draft_begin(struct draft *draft, const char *store, struct error *error)
{
    char token[TOKEN_TEXT_SIZE];
    AUTO_FREE char *names = alloc_printf("%s/" STORE_NAMES, store);
    AUTO_FREE char *trees = alloc_printf("%s/" STORE_TREES, store);
    if (token_generate(token, error) < 0 || make_folders(names, error) < 0 || make_folders(trees, error) < 0)
        return -error->number;
    AUTO_CLOSE int lock = lock_store(store, error);
    if (lock < 0)
        return -error->number;

    /* An image may hold secrets that its files' modes do not guard. */
    *draft = (struct draft){store, alloc_printf("%s/%s", trees, token), -1};
    if (mkdir(draft->path, 0700) == 0)
        draft->fd = open(draft->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->fd < 0 || flock(draft->fd, LOCK_SH) < 0)
        return error_errno(error, "cannot make %s", draft->path);
    return 0;
}

int draft_publish(struct draft *draft, const char *link, const json_t *record, struct error *error)
{
    AUTO_CLOSE int fd = openat(draft->fd, STORE_RECORD, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    /* After a power cut, a name must not lead to files that were never written. */
    if (fd < 0 || json_dumpfd(record, fd, JSON_INDENT(2)) < 0 || syncfs(fd) < 0)
        return error_errno(error, "cannot write to %s", draft->path);

    AUTO_FREE char *target = alloc_printf("../" STORE_TREES "/%s", basename(draft->path));
    AUTO_CLOSE int lock = lock_store(draft->store, error);
    if (lock < 0)
        return -error->number;
    if (symlinkat(target, draft->fd, "link") < 0 || renameat(draft->fd, "link", AT_FDCWD, link) < 0)
        return error_errno(error, "cannot make %s", link);
    return 0;
}

void draft_end(struct draft *draft)
{
    close_at(&draft->fd);
    if (draft->store)
        sweep(draft->store);
    free(draft->path);
}

int store_remove(const char *store, const char *name, struct error *error)
{
    AUTO_FREE char *link = store_link(store, name, error);
    if (!link)
        return -error->number;
    if (unlink(link) < 0)
        return errno == ENOENT ? error_set(error, ENOENT, "there is no such image in %s", store)
                               : error_errno(error, "cannot remove %s", link);
    sweep(store);
    return 0;
}
