/* A session's jobs run in order, so the jobs for small files are sent without waiting for results. */
#include "client/cli/cp/copy_in.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/download.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/base/utf8.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

struct uploader {
    struct copy *copy;
    char *paths[COPY_WINDOW]; /* of the jobs in flight; a job's tag points to its entry */
    size_t in_flight;
};

static void receive_one(struct uploader *uploader)
{
    struct error error;
    AUTO_ANSWER sandq_result *answer = NULL;
    if (request_next(&uploader->copy->request, &answer, &error) < 0)
        copy_stop(uploader->copy, &error);
    if (!answer)
        return;
    AUTO_FREE char *path = TAKE_PTR(*(char **)sandq_result_user_data(answer));
    uploader->in_flight--;
    copy_accept(uploader->copy, answer, path);
}

static void drain_to(struct uploader *uploader, size_t most)
{
    while (uploader->in_flight > most && copy_continues(uploader->copy))
        receive_one(uploader);
}

static void send_ahead(struct uploader *uploader, const json_t *job)
{
    drain_to(uploader, COPY_WINDOW - 1);
    while (copy_continues(uploader->copy)) {
        char **place = uploader->paths;
        while (*place)
            place++;
        struct error error;
        int status = request_submit(&uploader->copy->request, job, place, &error);
        if (status == 0) {
            *place = alloc_string(json_member_string(job, "path"));
            uploader->in_flight++;
            return;
        }
        status == -EAGAIN ? receive_one(uploader) : copy_stop(uploader->copy, &error);
    }
}

static json_t *job_with_mode(const struct copy *copy, const char *op, const char *path, mode_t mode)
{
    json_t *job = copy_new_job(copy, op, path);
    if (mode != DEFAULT_MODE)
        job_set(job, "mode", json_sprintf("%03o", mode & ACCESSPERMS));
    return job;
}

static void fail_local_read(struct copy *copy, const char *local)
{
    struct error error;
    error_errno(&error, "cannot read %s", local);
    copy_fail(copy, EXIT_USAGE, NULL, &error);
}

/* Returns false if no blob store takes the file. */
static bool send_by_blob(struct copy *copy, int fd, const char *remote, mode_t mode)
{
    AUTO_JSON json_t *put = REQUEST_JOB(&copy->request, "blob.put", "tenant");
    if (!copy_transfer(copy, sandq_upload, put, fd, remote))
        return true;
    if (copy_was_rejected(copy))
        return false;
    if (!copy_accept(copy, copy->request.answer, remote))
        return true;
    AUTO_JSON json_t *job = job_with_mode(copy, "file.write", remote, mode);
    json_object_set(job, "blob", request_data_member(&copy->request, "blob"));
    copy_run(copy, job, remote);
    return true;
}

/* Writes the file under a temporary name, and moves it into place once it is complete. */
static void send_in_chunks(struct copy *copy, int fd, const char *remote, mode_t mode)
{
    struct error error;
    char token[TOKEN_TEXT_SIZE];
    if (token_generate(token, &error) < 0) {
        copy_stop(copy, &error);
        return;
    }
    AUTO_FREE char *folder = alloc_string(remote);
    AUTO_FREE char *temporary_name = alloc_printf("%s/.sandq-%s", dirname(folder), token);
    AUTO_JSON json_t *write = job_with_mode(copy, "file.write", temporary_name, mode);
    AUTO_JSON json_t *move = copy_new_job(copy, "file.move", temporary_name);
    job_set(move, "to", json_string(remote));
    if (copy_transfer(copy, sandq_upload, write, fd, remote) &&
        copy_accept(copy, copy->request.answer, remote) && copy_run(copy, move, remote))
        return;
    AUTO_JSON json_t *remove = copy_new_job(copy, "file.remove", temporary_name);
    request_clean_up(&copy->request, remove);
}

static void send_stream(struct uploader *uploader, int fd, const char *remote, mode_t mode)
{
    drain_to(uploader, 0);
    if (!copy_continues(uploader->copy))
        return;
    /* A file that the blob store refuses must be read again, so a pipe never goes there. */
    off_t start = lseek(fd, 0, SEEK_CUR);
    if (start >= 0 && send_by_blob(uploader->copy, fd, remote, mode))
        return;
    lseek(fd, start, SEEK_SET);
    send_in_chunks(uploader->copy, fd, remote, mode);
}

static void send_file(struct uploader *uploader, const char *local, const char *remote,
                      const struct stat *status)
{
    struct error error;
    size_t small = copy_small_size(uploader->copy);
    AUTO_BUFFER struct buffer content = {0};
    if (S_ISREG(status->st_mode) && (size_t)status->st_size <= small &&
        buffer_read_file(&content, local, small, &error) == 0) {
        AUTO_JSON json_t *job = job_with_mode(uploader->copy, "file.write", remote, status->st_mode);
        job_set_bytes(job, "content", buffer_slice(&content));
        send_ahead(uploader, job);
        return;
    }
    AUTO_CLOSE int fd = open(local, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        fail_local_read(uploader->copy, local);
    else
        send_stream(uploader, fd, remote, S_ISREG(status->st_mode) ? status->st_mode : DEFAULT_MODE);
}

static bool is_text(struct copy *copy, const char *local, const char *what, const char *text)
{
    struct error error;
    if (utf8_is_valid(slice_of(text)))
        return true;
    error_set(&error, EILSEQ, "its %s is not UTF-8", what);
    copy_fail(copy, EXIT_USAGE, local, &error);
    return false;
}

static void send_link(struct uploader *uploader, const char *local, const char *remote)
{
    char target[PATH_MAX] = "";
    if (readlink(local, target, sizeof target - 1) < 0) {
        fail_local_read(uploader->copy, local);
    } else if (is_text(uploader->copy, local, "target", target)) {
        AUTO_JSON json_t *job = copy_new_job(uploader->copy, "file.link", remote);
        job_set(job, "target", json_string(target));
        send_ahead(uploader, job);
    }
}

static void send_folder(struct uploader *uploader, const char *local, const char *remote, mode_t mode);

static void send_entry(struct uploader *uploader, const char *local_folder, const char *remote_folder,
                       const char *name)
{
    AUTO_FREE char *local = copy_join(local_folder, name);
    AUTO_FREE char *remote = copy_join(remote_folder, name);
    struct stat status;
    if (!is_text(uploader->copy, local, "name", name))
        return;
    if (lstat(local, &status) < 0)
        fail_local_read(uploader->copy, local);
    else if (S_ISDIR(status.st_mode))
        send_folder(uploader, local, remote, status.st_mode);
    else if (S_ISLNK(status.st_mode))
        send_link(uploader, local, remote);
    else if (S_ISREG(status.st_mode))
        send_file(uploader, local, remote, &status);
    else
        say("%s is left out: it is no file, folder or link", local);
}

static int is_real_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* The folder stays writable for its owner until it has been filled. */
static void send_folder(struct uploader *uploader, const char *local, const char *remote, mode_t mode)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(local, &entries, is_real_entry, alphasort);
    if (count < 0) {
        fail_local_read(uploader->copy, local);
        return;
    }
    AUTO_JSON json_t *make = job_with_mode(uploader->copy, "file.mkdir", remote, mode | S_IRWXU);
    send_ahead(uploader, make);
    for (int i = 0; i < count; i++) {
        if (copy_continues(uploader->copy))
            send_entry(uploader, local, remote, entries[i]->d_name);
        free(entries[i]);
    }
    if ((mode & S_IRWXU) != S_IRWXU) {
        AUTO_JSON json_t *restrict_it = job_with_mode(uploader->copy, "file.chmod", remote, mode);
        send_ahead(uploader, restrict_it);
    }
}

static void send_source(struct uploader *uploader, const char *source, const char *destination,
                        bool into_folder)
{
    struct stat status;
    AUTO_FREE char *name = copy_name_of(source);
    AUTO_FREE char *remote = copy_join(destination, into_folder ? name : ".");
    if (strcmp(source, "-") == 0 && into_folder) {
        copy_fail(uploader->copy, EXIT_USAGE, destination,
                  &(struct error){EISDIR, "it is a folder, and stdin needs a file's name"});
    } else if (strcmp(source, "-") == 0) {
        send_stream(uploader, STDIN_FILENO, remote, DEFAULT_MODE);
    } else if (stat(source, &status) < 0) {
        fail_local_read(uploader->copy, source);
    } else if (!is_text(uploader->copy, source, "name", remote)) {
        return;
    } else if (S_ISDIR(status.st_mode)) {
        bool keeps_own_mode = into_folder && strcmp(name, ".") == 0;
        send_folder(uploader, source, remote, status.st_mode | (keeps_own_mode ? S_IRWXU : 0));
    } else {
        send_file(uploader, source, remote, &status);
    }
}

/* Leaves file.stat's result in the request. Like file.write, it creates only a session that never existed. */
static bool stat_destination(struct copy *copy, const char *destination)
{
    AUTO_JSON json_t *stat = copy_new_job(copy, "file.stat", destination);
    job_set(stat, "follow", json_true());
    if (!copy_exchange(copy, stat))
        return false;
    if (outcome_has_code(copy->request.answer, "session_not_found") &&
        !json_is_false(json_member(copy->request.invocation->job, "create"))) {
        AUTO_JSON json_t *create = REQUEST_JOB(&copy->request, "session.create", "tenant", "session");
        return copy_run(copy, create, destination) && copy_run(copy, stat, destination);
    }
    return copy_accept(copy, copy->request.answer, destination);
}

static bool is_local_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void copy_in(struct copy *copy, const char *const *sources, size_t count, const char *destination)
{
    if (!stat_destination(copy, destination))
        return;
    bool exists = json_is_true(request_data_member(&copy->request, "exists"));
    bool is_folder = slice_is(json_slice(request_data_member(&copy->request, "type")), "dir");
    bool of_folder = count == 1 && is_local_folder(sources[0]);
    if (exists && !is_folder && (count > 1 || of_folder)) {
        copy_fail(copy, EXIT_REJECTED, destination, &(struct error){ENOTDIR, "it is not a folder"});
        return;
    }

    struct uploader uploader = {.copy = copy};
    bool into_folder = is_folder || count > 1 || (copy_names_folder(destination) && !of_folder);
    for (size_t i = 0; i < count && copy_continues(copy); i++)
        send_source(&uploader, sources[i], destination, into_folder);
    drain_to(&uploader, 0);
    for (size_t i = 0; i < COPY_WINDOW; i++)
        free(uploader.paths[i]);
}
