#include "client/cli/request/payload.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/request/piped_input.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/temp_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
    BLOB_NAME_BYTES = 96, /* a blob's name and the name of its field */
    LATER_FIELDS_BYTES = 512,
    SPOOL_STEP = 1 << 20,
    MAX_SPOOLED_MIB = 1024, /* a pipe may never end */
};

struct payload_budget {
    struct cli_request *request;
    size_t room; /* the bytes left in the job if every item became a blob */
};

/* A file or stdin, and the fields of `holder` that take its content or its blob. */
struct payload_item {
    const char *name;
    json_t *holder;
    const char *field, *blob_field;
};

/* Returns a temporary file that holds `start` and then the rest of `fd`. */
static int spool(int fd, struct buffer *start, struct error *error)
{
    AUTO_CLOSE int spool_fd = temp_file_open(error);
    for (uint64_t size = 0; spool_fd >= 0;) {
        if (start->size == 0)
            return lseek(spool_fd, 0, SEEK_SET) < 0 ? error_errno(error, "cannot seek") : TAKE_FD(spool_fd);
        if ((size += start->size) > (uint64_t)MAX_SPOOLED_MIB << 20)
            return error_set(error, EFBIG, "a pipe may bring at most %d MiB", MAX_SPOOLED_MIB);
        if (temp_file_write(spool_fd, buffer_slice(start)) < 0)
            return error_errno(error, "cannot write to a temporary file");
        buffer_resize(start, 0);
        if (piped_input_read(fd, SPOOL_STEP, start, error) < 0)
            break;
    }
    return -error->number;
}

/* Returns an exit code. `start` has been read from `fd`. */
static int send_as_blob(struct cli_request *request, const struct payload_item *item, int fd,
                        struct buffer *start)
{
    struct error error;
    struct stat status;
    bool rewound =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, -(off_t)start->size, SEEK_CUR) >= 0;
    AUTO_CLOSE int spool_fd = rewound ? -1 : spool(fd, start, &error);
    AUTO_JSON json_t *job = REQUEST_JOB(request, "blob.put", "tenant");
    if ((!rewound && spool_fd < 0) ||
        request_transfer(request, sandq_upload, job, rewound ? fd : spool_fd, &error) < 0)
        return fail(error.number == EFBIG ? EXIT_REJECTED : EXIT_TROUBLE, "%s: %s", item->name,
                    error.message);
    if (outcome_check(request->answer, &error) < 0)
        return fail(outcome_exit_code(request->answer),
                    "%s does not fit in a job of %" PRId64
                    " bytes (max-record-bytes), and cannot go as a blob: %s",
                    item->name, request->invocation->settings.max_record_bytes, error.message);
    json_object_set(item->holder, item->blob_field, request_data_member(request, "blob"));
    return 0;
}

static int attach(struct payload_budget *payload, const struct payload_item *item, int fd)
{
    struct error error;
    AUTO_BUFFER struct buffer start = {0};
    if (piped_input_read(fd, payload->room, &start, &error) < 0)
        return fail(EXIT_USAGE, "%s: %s", item->name, error.message);
    if (start.size <= payload->room) {
        AUTO_JSON json_t *inside = alloc_checked(json_object());
        job_set_bytes(inside, item->field, buffer_slice(&start));
        size_t size = json_text_size(inside);
        if (size <= payload->room + BLOB_NAME_BYTES) {
            payload->room = payload->room + BLOB_NAME_BYTES - size;
            json_object_update(item->holder, inside);
            return 0;
        }
    }
    return send_as_blob(payload->request, item, fd, &start);
}

static int attach_file(struct payload_budget *payload, json_t *file, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0)
        return attach(payload, &(struct payload_item){path, file, "content", "blob"}, fd);
    return fail(EXIT_USAGE, "cannot open %s: %s", path, strerror(errno));
}

int payload_attach(struct cli_request *request, bool with_stdin)
{
    const struct cli_invocation *invocation = request->invocation;
    size_t most = (size_t)invocation->settings.max_record_bytes;
    size_t taken = json_text_size(invocation->job) + slice_of(invocation->meta).size + LATER_FIELDS_BYTES +
                   (invocation->files.count + 1) * BLOB_NAME_BYTES;
    struct payload_budget payload = {request, most > taken ? most - taken : 0};

    int exit_code = 0;
    for (size_t i = 0; exit_code == 0 && i < invocation->files.count; i++)
        exit_code = attach_file(&payload, json_array_get(json_member(invocation->job, "files"), i),
                                invocation->files.items[i]);
    if (exit_code == 0 && with_stdin)
        exit_code = attach(&payload, &(struct payload_item){"stdin", invocation->job, "stdin", "stdin_blob"},
                           STDIN_FILENO);
    return exit_code;
}
