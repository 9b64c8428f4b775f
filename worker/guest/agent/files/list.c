/* One pass over the folder keeps the first names after the cursor, so memory grows with the page alone. */
#include "worker/guest/agent/files/list.h"

#include "common/base/cleanup.h"
#include "worker/guest/agent/files/path.h"
#include "worker/guest/agent/files/wire.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

DEFINE_CLEANUP(DIR *, closedir)

struct candidate {
    char *name;
    unsigned char type;
};

struct page {
    struct candidate *items; /* room for twice `wanted` */
    size_t count, wanted;
    const char *last; /* once it has been full: no later name can be on it */
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct candidate *)a)->name, ((const struct candidate *)b)->name);
}

static void keep_first(struct page *page, size_t count)
{
    while (page->count > count)
        free(page->items[--page->count].name);
}

static void page_release(struct page *page)
{
    keep_first(page, 0);
    free(page->items);
}

static void trim(struct page *page)
{
    qsort(page->items, page->count, sizeof *page->items, by_name);
    keep_first(page, page->wanted);
    if (page->count == page->wanted)
        page->last = page->items[page->count - 1].name;
}

static int gather(struct page *page, DIR *folder, const char *after)
{
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (file_path_is_dots(name) || strcmp(name, after) <= 0 ||
            (page->last && strcmp(name, page->last) > 0))
            continue;
        char *copy = strdup(name);
        if (!copy)
            return ENOMEM;
        page->items[page->count++] = (struct candidate){copy, entry->d_type};
        if (page->count == 2 * page->wanted)
            trim(page);
    }
    return errno;
}

/* A folder that may be read but not entered gives only names and types. */
static void send_entry(int folder, const struct candidate *candidate)
{
    struct stat status;
    if (fstatat(folder, candidate->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        mode_t type = candidate->type == DT_UNKNOWN ? S_IFMT : DTTOIF(candidate->type);
        status = (struct stat){.st_mode = errno == ENOENT ? 0 : type};
    }
    file_wire_send_entry(folder, candidate->name, &status);
}

int file_list_main(char **arguments)
{
    CLEANUP(closedir_at) DIR *folder = opendir(arguments[0]);
    if (!folder)
        return errno == ENOTDIR && access(arguments[0], F_OK) == 0 ? ERRNO_NOT_A_FOLDER : errno;
    struct page page = {.wanted = (size_t)file_wire_number(arguments[2], 1)};
    page.items = calloc(2 * page.wanted, sizeof *page.items);
    int failure = page.items ? gather(&page, folder, arguments[1]) : ENOMEM;
    if (!failure)
        trim(&page);
    for (size_t i = 0; !failure && i < page.count; i++)
        send_entry(dirfd(folder), &page.items[i]);
    page_release(&page);
    return failure;
}
