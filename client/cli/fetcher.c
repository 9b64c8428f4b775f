/*
 * What is still to be asked for waits on a stack, with a folder's next page beneath the entries of this one.
 * So memory grows with the depth of the tree, and not with its size.
 */
#include "client/cli/fetcher.h"

#include "client/cli/exit_code.h"
#include "client/cli/job_fields.h"
#include "client/cli/landing.h"
#include "client/cli/terminal.h"
#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/temp_file.h"

#include <sys/queue.h>
#include <sys/stat.h>

enum want_kind {
    WANT_PAGE,
    WANT_SMALL_FILE,
    WANT_LARGE_FILE,
    WANT_FOLDER_MODE,
};

struct want {
    enum want_kind kind;
    char *remote, *local;
    mode_t mode;
    json_t *cursor; /* or NULL */
    LIST_ENTRY(want) in_list;
};

LIST_HEAD(wants, want);

struct fetcher {
    struct copy *copy;
    int root_fd;
    struct wants waiting, asked;
    size_t asked_count;
    struct wants last; /* modes that would keep a folder from being filled, the innermost first */
};

static struct want *push(struct wants *list, enum want_kind kind, const char *remote, const char *local,
                         mode_t mode)
{
    struct want *want = NEW(struct want);
    *want = (struct want){
        .kind = kind, .remote = alloc_string(remote), .local = alloc_string(local), .mode = mode};
    LIST_INSERT_HEAD(list, want, in_list);
    return want;
}

static void drop(struct want *want)
{
    LIST_REMOVE(want, in_list);
    json_decref(want->cursor);
    free(want->remote);
    free(want->local);
    free(want);
}

static void drop_all(struct wants *list)
{
    for (struct want *want = LIST_FIRST(list), *next; want; want = next) {
        next = LIST_NEXT(want, in_list);
        drop(want);
    }
}

static int add_folder(struct fetcher *fetcher, const char *remote, const char *local, mode_t mode,
                      struct error *error)
{
    int made = landing_make_folder(fetcher->root_fd, local, mode | S_IRWXU, error);
    if (made > 0 && (mode & S_IRWXU) != S_IRWXU)
        push(&fetcher->last, WANT_FOLDER_MODE, remote, local, mode);
    if (made >= 0)
        push(&fetcher->waiting, WANT_PAGE, remote, local, mode);
    return made;
}

static int add_link(struct fetcher *fetcher, const char *local, const json_t *description,
                    struct error *error)
{
    AUTO_BUFFER struct buffer exact = {0};
    struct slice encoded = json_slice(json_member(description, "target_base64"));
    struct slice target = encoded.data && base64_decode(&exact, encoded)
                              ? buffer_slice(&exact)
                              : json_slice(json_member(description, "target"));
    if (!target.data)
        return error_set(error, EPROTO, "the link is listed without its target");
    return landing_make_link(fetcher->root_fd, local, target.data, error);
}

static void add(struct fetcher *fetcher, const char *remote, const char *local, const json_t *description)
{
    struct error error;
    struct slice type = json_slice(json_member(description, "type"));
    const char *mode_text = json_string_value(json_member(description, "mode"));
    mode_t mode = (mode_t)strtoul(mode_text ? mode_text : "600", NULL, 8) & ACCESSPERMS;
    bool is_small =
        json_int64(json_member(description, "size"), 0) <= (int64_t)copy_small_size(fetcher->copy);

    int status = 0;
    if (slice_is(type, "file"))
        push(&fetcher->waiting, is_small ? WANT_SMALL_FILE : WANT_LARGE_FILE, remote, local, mode);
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

static void take_page(struct fetcher *fetcher, const struct want *folder, const json_t *page)
{
    if (json_member(page, "cursor"))
        push(&fetcher->waiting, WANT_PAGE, folder->remote, folder->local, folder->mode)->cursor =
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

static int take_small_file(struct fetcher *fetcher, const struct want *file, const json_t *data,
                           struct error *error)
{
    if (!json_is_true(json_member(data, "eof"))) {
        push(&fetcher->waiting, WANT_LARGE_FILE, file->remote, file->local, file->mode);
        return 0;
    }
    struct slice encoded = json_slice(json_member(data, "content_base64"));
    AUTO_BUFFER struct buffer content = {0};
    if (!encoded.data || !base64_decode(&content, encoded))
        return error_set(error, EPROTO, "its read was answered with no content");
    AUTO_LANDING struct landing landing = LANDING_EMPTY;
    if (landing_begin(&landing, fetcher->root_fd, file->local, file->mode, error) < 0)
        return -error->number;
    return temp_file_write(landing.fd, buffer_slice(&content)) < 0 ? error_errno(error, "cannot write")
                                                                   : landing_finish(&landing, error);
}

static void receive_one(struct fetcher *fetcher)
{
    struct error error;
    AUTO_ANSWER sandq_result *answer = NULL;
    if (request_next(&fetcher->copy->request, &answer, &error) < 0)
        copy_stop(fetcher->copy, &error);
    if (!answer)
        return;
    struct want *want = sandq_result_user_data(answer);
    if (copy_accept(fetcher->copy, answer, want->remote)) {
        AUTO_JSON json_t *result = json_text_parse(slice_of(sandq_result_json(answer, NULL)), &error);
        if (want->kind == WANT_PAGE)
            take_page(fetcher, want, json_member(result, "data"));
        else if (take_small_file(fetcher, want, json_member(result, "data"), &error) < 0)
            copy_fail(fetcher->copy, EXIT_TROUBLE, want->local, &error);
    }
    fetcher->asked_count--;
    drop(want);
}

static void ask(struct fetcher *fetcher, struct want *want)
{
    struct error error;
    AUTO_JSON json_t *job =
        copy_new_job(fetcher->copy, want->kind == WANT_PAGE ? "file.list" : "file.read", want->remote);
    if (want->cursor)
        job_set(job, "cursor", json_incref(want->cursor));
    if (request_submit(&fetcher->copy->request, job, want, &error) < 0)
        copy_stop(fetcher->copy, &error);
    LIST_REMOVE(want, in_list);
    LIST_INSERT_HEAD(&fetcher->asked, want, in_list);
    fetcher->asked_count++;
}

/* A blob is the file as it was at one moment, and reading it does not hold the session up. */
bool fetch_stream(struct copy *copy, const char *remote, int64_t size, int fd)
{
    struct request *request = &copy->request;
    AUTO_JSON json_t *job = copy_new_job(copy, "file.read", remote);
    if (size > (int64_t)copy_small_size(copy)) {
        AUTO_JSON json_t *store = copy_new_job(copy, "file.read", remote);
        job_set(store, "to_blob", json_true());
        if (!copy_exchange(copy, store) ||
            (!copy_was_rejected(copy) && !copy_accept(copy, request->answer, remote)))
            return false;
        if (request_datum(request, "blob")) {
            json_decref(job);
            job = request_new_job(request, "blob.get", (const char *[]){"tenant", NULL});
            json_object_set(job, "blob", request_datum(request, "blob"));
        }
    }
    return copy_transfer(copy, sandq_download, job, fd, remote) && copy_accept(copy, request->answer, remote);
}

static void fetch_large_file(struct fetcher *fetcher, struct want *file)
{
    struct error error;
    AUTO_LANDING struct landing landing = LANDING_EMPTY;
    if (landing_begin(&landing, fetcher->root_fd, file->local, file->mode, &error) < 0 ||
        (fetch_stream(fetcher->copy, file->remote, INT64_MAX, landing.fd) &&
         landing_finish(&landing, &error) < 0))
        copy_fail(fetcher->copy, EXIT_TROUBLE, file->local, &error);
    drop(file);
}

void fetch_tree(struct copy *copy, const char *remote, const json_t *description, int root_fd,
                const char *local)
{
    struct fetcher fetcher = {.copy = copy, .root_fd = root_fd};
    add(&fetcher, remote, local, description);
    while (copy_goes_on(copy) && (!LIST_EMPTY(&fetcher.waiting) || fetcher.asked_count > 0)) {
        struct want *next = LIST_FIRST(&fetcher.waiting);
        if (next && next->kind != WANT_LARGE_FILE && fetcher.asked_count < COPY_WINDOW)
            ask(&fetcher, next);
        else if (next && fetcher.asked_count == 0)
            fetch_large_file(&fetcher, next);
        else
            receive_one(&fetcher);
    }

    struct error error;
    for (const struct want *want = LIST_FIRST(&fetcher.last); want; want = LIST_NEXT(want, in_list))
        if (landing_set_folder_mode(root_fd, want->local, want->mode, &error) < 0)
            copy_fail(copy, EXIT_TROUBLE, want->local, &error);
    drop_all(&fetcher.waiting);
    drop_all(&fetcher.asked);
    drop_all(&fetcher.last);
}
