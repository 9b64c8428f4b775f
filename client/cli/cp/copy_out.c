/*
 * Only the user's operands decide where a source goes. Items to fetch wait on a stack, with a folder's next
 * page beneath the entries of the current page, so memory grows with the tree's depth and not with its size.
 */
#include "client/cli/cp/copy_out.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/download.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/temp_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/queue.h>
#include <sys/stat.h>

enum fetch_kind {
    FETCH_PAGE,
    FETCH_SMALL_FILE,
    FETCH_LARGE_FILE,
    FETCH_FOLDER_MODE,
};

struct fetch_item {
    enum fetch_kind kind;
    char *remote, *local;
    mode_t mode;
    json_t *cursor; /* or NULL */
    LIST_ENTRY(fetch_item) in_list;
};

LIST_HEAD(fetch_items, fetch_item);

struct fetcher {
    struct copy *copy;
    int root_fd;
    struct fetch_items waiting, asked;
    size_t asked_count;
    struct fetch_items last; /* modes that would keep a folder from being filled, the innermost first */
};

static struct fetch_item *push(struct fetch_items *list, enum fetch_kind kind, const char *remote,
                               const char *local, mode_t mode)
{
    struct fetch_item *item = NEW(struct fetch_item);
    *item = (struct fetch_item){
        .kind = kind, .remote = alloc_string(remote), .local = alloc_string(local), .mode = mode};
    LIST_INSERT_HEAD(list, item, in_list);
    return item;
}

static void drop(struct fetch_item *item)
{
    LIST_REMOVE(item, in_list);
    json_decref(item->cursor);
    free(item->remote);
    free(item->local);
    free(item);
}

static void drop_all(struct fetch_items *list)
{
    for (struct fetch_item *item = LIST_FIRST(list), *next; item; item = next) {
        next = LIST_NEXT(item, in_list);
        drop(item);
    }
}

static int add_folder(struct fetcher *fetcher, const char *remote, const char *local, mode_t mode,
                      struct error *error)
{
    int made = download_make_folder(fetcher->root_fd, local, mode | S_IRWXU, error);
    if (made > 0 && (mode & S_IRWXU) != S_IRWXU)
        push(&fetcher->last, FETCH_FOLDER_MODE, remote, local, mode);
    if (made >= 0)
        push(&fetcher->waiting, FETCH_PAGE, remote, local, mode);
    return made;
}

static int add_link(struct fetcher *fetcher, const char *local, const json_t *description,
                    struct error *error)
{
    AUTO_BUFFER struct buffer exact = {0};
    struct slice target = json_decode_member(description, "target_base64", &exact)
                              ? buffer_slice(&exact)
                              : json_slice(json_member(description, "target"));
    if (!target.data)
        return error_set(error, EPROTO, "the link is listed without its target");
    return download_make_link(fetcher->root_fd, local, target.data, error);
}

static void add(struct fetcher *fetcher, const char *remote, const char *local, const json_t *description)
{
    struct error error;
    struct slice type = json_slice(json_member(description, "type"));
    const char *mode_text = json_member_string(description, "mode");
    mode_t mode = (mode_t)strtoul(mode_text ? mode_text : "600", NULL, 8) & ACCESSPERMS;
    bool is_small =
        json_int64(json_member(description, "size"), 0) <= (int64_t)copy_small_size(fetcher->copy);

    int status = 0;
    if (slice_is(type, "file"))
        push(&fetcher->waiting, is_small ? FETCH_SMALL_FILE : FETCH_LARGE_FILE, remote, local, mode);
    else if (slice_is(type, "dir"))
        status = add_folder(fetcher, remote, local, mode, &error);
    else if (slice_is(type, "symlink"))
        status = add_link(fetcher, local, description, &error);
    else
        say("%s is left out: it is no file, folder or link", remote);
    if (status < 0)
        copy_fail(fetcher->copy, EXIT_TROUBLE, local, &error);
}

static bool is_plain_name(struct slice name)
{
    return name.size > 0 && !slice_has_nul(name) && !strchr(name.data, '/') && !slice_is(name, ".") &&
           !slice_is(name, "..");
}

static void take_page(struct fetcher *fetcher, const struct fetch_item *folder, const json_t *page)
{
    if (json_member(page, "cursor"))
        push(&fetcher->waiting, FETCH_PAGE, folder->remote, folder->local, folder->mode)->cursor =
            json_incref(json_member(page, "cursor"));
    size_t i;
    json_t *entry;
    json_array_foreach (json_member(page, "entries"), i, entry) {
        struct slice name = json_slice(json_member(entry, "name"));
        bool is_text = !json_member(entry, "name_base64");
        if (is_text && is_plain_name(name)) {
            AUTO_FREE char *remote = copy_join(folder->remote, name.data);
            AUTO_FREE char *local = copy_join(folder->local, name.data);
            add(fetcher, remote, local, entry);
        } else {
            struct error error;
            error_set(&error, EPROTO, "it lists '%s', which is %s", name.data ? name.data : "",
                      is_text ? "no name of a file" : "not UTF-8");
            copy_fail(fetcher->copy, EXIT_TROUBLE, folder->remote, &error);
        }
    }
}

static int take_small_file(struct fetcher *fetcher, const struct fetch_item *file, const json_t *data,
                           struct error *error)
{
    if (!json_is_true(json_member(data, "eof"))) {
        push(&fetcher->waiting, FETCH_LARGE_FILE, file->remote, file->local, file->mode);
        return 0;
    }
    AUTO_BUFFER struct buffer content = {0};
    if (!json_decode_member(data, "content_base64", &content))
        return error_set(error, EPROTO, "its read was answered with no content");
    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    if (download_begin(&download, fetcher->root_fd, file->local, file->mode, error) < 0)
        return -error->number;
    return temp_file_write(download.fd, buffer_slice(&content)) < 0 ? error_errno(error, "cannot write")
                                                                    : download_finish(&download, error);
}

static void receive_one(struct fetcher *fetcher)
{
    struct error error;
    AUTO_ANSWER sandq_result *answer = NULL;
    if (request_next(&fetcher->copy->request, &answer, &error) < 0)
        copy_stop(fetcher->copy, &error);
    if (!answer)
        return;
    struct fetch_item *item = sandq_result_user_data(answer);
    if (copy_accept(fetcher->copy, answer, item->remote)) {
        AUTO_JSON json_t *data = outcome_data(answer);
        if (item->kind == FETCH_PAGE)
            take_page(fetcher, item, data);
        else if (take_small_file(fetcher, item, data, &error) < 0)
            copy_fail(fetcher->copy, EXIT_TROUBLE, item->local, &error);
    }
    fetcher->asked_count--;
    drop(item);
}

static void ask(struct fetcher *fetcher, struct fetch_item *item)
{
    struct error error;
    AUTO_JSON json_t *job =
        copy_new_job(fetcher->copy, item->kind == FETCH_PAGE ? "file.list" : "file.read", item->remote);
    if (item->cursor)
        job_set(job, "cursor", json_incref(item->cursor));
    if (request_submit(&fetcher->copy->request, job, item, &error) < 0)
        copy_stop(fetcher->copy, &error);
    LIST_REMOVE(item, in_list);
    LIST_INSERT_HEAD(&fetcher->asked, item, in_list);
    fetcher->asked_count++;
}

/*
 * Returns true once the whole file is in `fd`. A large file goes through a blob if it can, since a blob is
 * the file at one moment, and reading it does not hold up the session.
 */
static bool fetch_stream(struct copy *copy, const char *remote, int64_t size, int fd)
{
    struct cli_request *request = &copy->request;
    AUTO_JSON json_t *job = copy_new_job(copy, "file.read", remote);
    if (size > (int64_t)copy_small_size(copy)) {
        AUTO_JSON json_t *store = copy_new_job(copy, "file.read", remote);
        job_set(store, "to_blob", json_true());
        if (!copy_exchange(copy, store) ||
            (!copy_was_rejected(copy) && !copy_accept(copy, request->answer, remote)))
            return false;
        if (request_data_member(request, "blob")) {
            json_decref(job);
            job = REQUEST_JOB(request, "blob.get", "tenant");
            json_object_set(job, "blob", request_data_member(request, "blob"));
        }
    }
    return copy_transfer(copy, sandq_download, job, fd, remote) && copy_accept(copy, request->answer, remote);
}

static void fetch_large_file(struct fetcher *fetcher, struct fetch_item *file)
{
    struct error error;
    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    if (download_begin(&download, fetcher->root_fd, file->local, file->mode, &error) < 0 ||
        (fetch_stream(fetcher->copy, file->remote, INT64_MAX, download.fd) &&
         download_finish(&download, &error) < 0))
        copy_fail(fetcher->copy, EXIT_TROUBLE, file->local, &error);
    drop(file);
}

/* `description` is the `data` of file.stat for `remote`. Nothing is written outside `root_fd`. */
static void fetch_tree(struct copy *copy, const char *remote, const json_t *description, int root_fd,
                       const char *local)
{
    struct fetcher fetcher = {.copy = copy, .root_fd = root_fd};
    add(&fetcher, remote, local, description);
    while (copy_continues(copy) && (!LIST_EMPTY(&fetcher.waiting) || fetcher.asked_count > 0)) {
        struct fetch_item *next = LIST_FIRST(&fetcher.waiting);
        if (next && next->kind != FETCH_LARGE_FILE && fetcher.asked_count < COPY_WINDOW)
            ask(&fetcher, next);
        else if (next && fetcher.asked_count == 0)
            fetch_large_file(&fetcher, next);
        else
            receive_one(&fetcher);
    }

    struct error error;
    for (const struct fetch_item *item = LIST_FIRST(&fetcher.last); item; item = LIST_NEXT(item, in_list))
        if (download_set_folder_mode(root_fd, item->local, item->mode, &error) < 0)
            copy_fail(copy, EXIT_TROUBLE, item->local, &error);
    drop_all(&fetcher.waiting);
    drop_all(&fetcher.asked);
    drop_all(&fetcher.last);
}

/* A stream, such as /dev/stdout or a FIFO, must be written to and not replaced. */
static bool is_stream(const char *destination)
{
    struct stat status;
    if (strcmp(destination, "-") == 0)
        return true;
    if (lstat(destination, &status) < 0 || S_ISREG(status.st_mode))
        return false;
    bool is_system_path = strncmp(destination, "/dev/", strlen("/dev/")) == 0 ||
                          strncmp(destination, "/proc/", strlen("/proc/")) == 0;
    return (!S_ISLNK(status.st_mode) || is_system_path) && stat(destination, &status) == 0 &&
           !S_ISDIR(status.st_mode);
}

static int fetch_to_stream(struct copy *copy, const char *source, const json_t *description,
                           const char *destination, struct error *error)
{
    AUTO_CLOSE int fd = strcmp(destination, "-") == 0
                            ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(destination, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", destination);
    fetch_stream(copy, source, json_int64(json_member(description, "size"), 0), fd);
    return 0;
}

static int fetch_to_path(struct copy *copy, const char *source, const json_t *description,
                         const char *destination, struct error *error)
{
    bool is_folder = slice_is(json_slice(json_member(description, "type")), "dir");
    if (!is_folder && copy_names_folder(destination))
        mkdir(destination, ACCESSPERMS);
    AUTO_CLOSE int root_fd = open(destination, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *name = copy_name_of(root_fd >= 0 ? source : destination);
    if (root_fd < 0 && (is_folder || !copy_names_folder(destination))) {
        AUTO_FREE char *folder = alloc_string(destination);
        root_fd = open(dirname(folder), O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (root_fd < 0)
        return error_errno(error, "cannot write to %s", destination);
    fetch_tree(copy, source, description, root_fd, name);
    return 0;
}

static void fetch_source(struct copy *copy, const char *source, const char *destination)
{
    AUTO_JSON json_t *stat = copy_new_job(copy, "file.stat", source);
    job_set(stat, "follow", json_true());
    if (!copy_run(copy, stat, source))
        return;

    struct error error;
    AUTO_JSON json_t *description = json_incref(request_data(&copy->request));
    struct slice type = json_slice(json_member(description, "type"));
    bool to_stream = is_stream(destination);
    if (!slice_is(type, "file") && (to_stream || !slice_is(type, "dir"))) {
        error_set(&error, EINVAL, "%s",
                  !json_is_true(json_member(description, "exists"))
                      ? "there is no such file in the session (not_found)"
                  : slice_is(type, "dir") ? "it is a folder, which cannot go to a stream"
                                          : "it is no file or folder");
        copy_fail(copy, EXIT_REJECTED, source, &error);
    } else if ((to_stream ? fetch_to_stream : fetch_to_path)(copy, source, description, destination, &error) <
               0) {
        copy_fail(copy, EXIT_USAGE, NULL, &error);
    }
}

void copy_out(struct copy *copy, const char *const *sources, size_t count, const char *destination)
{
    struct stat status;
    if (count > 1 && !is_stream(destination) &&
        (stat(destination, &status) < 0 || !S_ISDIR(status.st_mode))) {
        copy_fail(copy, EXIT_USAGE, destination,
                  &(struct error){ENOTDIR, "several sources need a folder to go to"});
        return;
    }
    for (size_t i = 0; i < count; i++)
        fetch_source(copy, sources[i], destination);
}
