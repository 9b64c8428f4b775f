#include "worker/guest/agent/files/read.h"

#include "common/base/cleanup.h"
#include "common/linux/path.h"
#include "worker/guest/agent/files/op_io.h"
#include "worker/guest/agent/files/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* This process is a copy of the agent, so /proc/self has the agent's program and the map of its memory. */
static bool exposes_agent(int fd)
{
    struct stat file, program;
    if (fstat(fd, &file) == 0 && stat("/proc/self/exe", &program) == 0 && file.st_dev == program.st_dev &&
        file.st_ino == program.st_ino)
        return true;
    struct statfs system;
    char path[64] = "";
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
           readlink(FD_PATH(fd), path, sizeof path - 1) > 0 && fnmatch("*maps*", path, 0) == 0 &&
           strtol(path + sizeof "/proc", NULL, 10) == getpid();
}

int file_read_open(const char *path, bool follow)
{
    AUTO_CLOSE int fd = file_path_open_regular(path, O_RDONLY, follow);
    if (fd < 0 || !exposes_agent(fd))
        return TAKE_FD(fd);
    errno = EACCES;
    return -1;
}

static bool is_removable(char *path)
{
    const char *name;
    AUTO_CLOSE int folder = file_path_open_parent(path, &name);
    return folder >= 0 && faccessat(folder, ".", W_OK, 0) == 0;
}

/* This ignores the file's size: a file in /proc has none, and any file may grow. */
static int send_range(int fd, int64_t offset, int64_t length)
{
    char bytes[FILE_CHUNK_BYTES];
    for (length = MIN(length, INT64_MAX - offset); length > 0;) {
        ssize_t got = pread(fd, bytes, (size_t)MIN(length, FILE_CHUNK_BYTES), offset);
        if (got <= 0)
            return got < 0 ? errno : 0;
        file_op_send(bytes, (size_t)got);
        offset += got;
        length -= got;
    }
    return 0;
}

int file_read_main(char **arguments)
{
    int64_t offset = file_op_number(arguments[1], 0), length = file_op_number(arguments[2], INT64_MAX);
    int64_t most = file_op_number(arguments[3], 0);
    bool is_exact = *arguments[4];

    struct stat status;
    AUTO_CLOSE int fd = file_read_open(arguments[0], !is_exact);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno;
    struct file_metadata metadata = file_op_metadata(&status);
    metadata.is_removable = is_exact && is_removable(arguments[0]);
    file_op_send(&metadata, sizeof metadata);
    return MIN(metadata.size - offset, length) > most ? EFBIG : send_range(fd, offset, MIN(length, most + 1));
}

DEFINE_CLEANUP(DIR *, closedir)

struct listed_name {
    char *name;
    unsigned char type;
};

struct listing_page {
    struct listed_name *items; /* room for twice `wanted` */
    size_t count, wanted;
    const char *last; /* set once the page is full: no later name can be on it */
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct listed_name *)a)->name, ((const struct listed_name *)b)->name);
}

static void keep_first(struct listing_page *page, size_t count)
{
    while (page->count > count)
        free(page->items[--page->count].name);
}

static void page_release(struct listing_page *page)
{
    keep_first(page, 0);
    free(page->items);
}

static void trim(struct listing_page *page)
{
    qsort(page->items, page->count, sizeof *page->items, by_name);
    keep_first(page, page->wanted);
    if (page->count == page->wanted)
        page->last = page->items[page->count - 1].name;
}

static int gather(struct listing_page *page, DIR *folder, const char *after)
{
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (path_is_dots(name) || strcmp(name, after) <= 0 || (page->last && strcmp(name, page->last) > 0))
            continue;
        char *copy = strdup(name);
        if (!copy)
            return ENOMEM;
        page->items[page->count++] = (struct listed_name){copy, entry->d_type};
        if (page->count == 2 * page->wanted)
            trim(page);
    }
    return errno;
}

/* A folder that may be read but not entered gives only names and types. */
static void send_entry(int folder, const struct listed_name *candidate)
{
    struct stat status;
    if (fstatat(folder, candidate->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        mode_t type = candidate->type == DT_UNKNOWN ? S_IFMT : DTTOIF(candidate->type);
        status = (struct stat){.st_mode = errno == ENOENT ? 0 : type};
    }
    file_op_send_entry(folder, candidate->name, &status);
}

/* One pass over the folder keeps the first names after the cursor, so memory grows only with the page. */
int file_list_main(char **arguments)
{
    CLEANUP(closedir_at) DIR *folder = opendir(arguments[0]);
    if (!folder)
        return errno == ENOTDIR && access(arguments[0], F_OK) == 0 ? ERRNO_NOT_A_FOLDER : errno;
    struct listing_page page = {.wanted = (size_t)file_op_number(arguments[2], 1)};
    page.items = calloc(2 * page.wanted, sizeof *page.items);
    int failure = page.items ? gather(&page, folder, arguments[1]) : ENOMEM;
    if (!failure)
        trim(&page);
    for (size_t i = 0; !failure && i < page.count; i++)
        send_entry(dirfd(folder), &page.items[i]);
    page_release(&page);
    return failure;
}
