/* Copying out of a session: where each source goes. Only the user's own words decide that. */
#include "client/cli/exit_code.h"
#include "client/cli/fetcher.h"
#include "client/cli/job_fields.h"
#include "common/alloc/alloc.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

/* Such as /dev/null, /dev/stdout or a FIFO, which must be written to and not replaced. */
static bool is_stream(const char *destination)
{
    struct stat status;
    if (strcmp(destination, "-") == 0)
        return true;
    if (lstat(destination, &status) < 0 || S_ISREG(status.st_mode))
        return false;
    bool is_systems = strncmp(destination, "/dev/", strlen("/dev/")) == 0 ||
                      strncmp(destination, "/proc/", strlen("/proc/")) == 0;
    return (!S_ISLNK(status.st_mode) || is_systems) && stat(destination, &status) == 0 &&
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
    if (!copy_exchange(copy, stat) || !copy_accept(copy, copy->request.answer, source))
        return;

    struct error error;
    AUTO_JSON json_t *description = json_incref(json_member(copy->request.result, "data"));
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
        struct error error;
        error_set(&error, ENOTDIR, "several sources need a folder to go to");
        copy_fail(copy, EXIT_USAGE, destination, &error);
        return;
    }
    for (size_t i = 0; i < count; i++)
        fetch_source(copy, sources[i], destination);
}
