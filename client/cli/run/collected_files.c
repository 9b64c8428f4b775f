#include "client/cli/run/collected_files.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/download.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "common/base/temp_file.h"

#include <fcntl.h>
#include <sys/stat.h>

static int write_blob(struct cli_request *request, json_t *blob, int fd, struct error *error)
{
    AUTO_JSON json_t *job = REQUEST_JOB(request, "blob.get", "tenant");
    job_set(job, "blob", json_incref(blob));
    if (request_transfer(request, sandq_download, job, fd, error) < 0)
        return -error->number;
    return outcome_check(request->answer, error);
}

static int write_content(struct cli_request *request, const json_t *file, int fd, struct error *error)
{
    if (json_member(file, "blob"))
        return write_blob(request, json_member(file, "blob"), fd, error);
    AUTO_BUFFER struct buffer content = {0};
    if (!json_decode_member(file, "content_base64", &content))
        return error_set(error, EFBIG, "it does not fit in the result, and no blob store took it");
    return temp_file_write(fd, buffer_slice(&content)) < 0 ? error_errno(error, "cannot write") : 0;
}

static int save(struct cli_request *request, const json_t *file, const char *folder, struct error *error)
{
    const char *path = json_member_string(file, "path");
    if (!path)
        return error_set(error, EPROTO, "a collected file has no path");
    AUTO_CLOSE int root_fd = -1;
    if ((mkdir(folder, ACCESSPERMS) < 0 && errno != EEXIST) ||
        (root_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(error, "cannot save %s in %s", path, folder);

    AUTO_DOWNLOAD struct partial_download download = DOWNLOAD_EMPTY;
    if (download_begin(&download, root_fd, path, DEFAULT_MODE, error) < 0 ||
        write_content(request, file, download.fd, error) < 0 || download_finish(&download, error) < 0)
        return error_wrap(error, "cannot save %s in %s", path, folder);
    return 0;
}

bool collected_files_save(struct cli_request *request, const char *folder)
{
    bool all_saved = !json_is_true(json_member(request->result, "files_truncated"));
    if (!all_saved)
        say("more files matched than a result can list");
    AUTO_JSON json_t *files = json_incref(json_member(request->result, "files"));
    for (size_t i = 0; i < json_array_size(files) && !interrupt_signal(); i++) {
        struct error error;
        if (save(request, json_array_get(files, i), folder, &error) < 0) {
            say("%s", error.message);
            all_saved = false;
        }
    }
    return all_saved;
}
