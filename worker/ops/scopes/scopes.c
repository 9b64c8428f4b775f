#include "worker/ops/scopes/scopes.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/file_work.h"
#include "worker/sandbox/file_reading.h"

#include <inttypes.h>

enum {
    MAX_RECORDS = 65536, /* a few hundred bytes each */
    WARNED_PATH_BYTES = 200,
};

static void release(void *part)
{
    struct scopes *scopes = part;
    json_decref(scopes->records);
    json_decref(scopes->unconfirmed);
    json_decref(scopes->removals);
    buffer_release(&scopes->warning);
}

struct scopes *scopes_of(struct session *session)
{
    static const struct part_kind kind = {sizeof(struct scopes), release};
    struct scopes *scopes = parts_get(&session->parts, &kind);
    if (!scopes->records)
        scopes->records = alloc_checked(json_object());
    return scopes;
}

void scopes_key(const struct job *job, enum scope_record kind, struct slice subject,
                char key[SHA256_TEXT_SIZE])
{
    struct slice scope = job_slice(job, "scope");
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%d %zu ", kind, scope.size);
    buffer_append(&text, scope.data, scope.size);
    buffer_append(&text, subject.data, subject.size);
    alloc_require(!text.failed);
    sha256_text(buffer_slice(&text), key);
}

bool scopes_refuse(struct task *task, const char *field, const char *limit_type, int64_t limit,
                   int64_t actual, int64_t remaining, const char *path)
{
    task_add_detail(task, "limit_type", json_string(limit_type));
    task_add_detail(task, "limit", json_integer(limit));
    task_add_detail(task, "actual", json_integer(actual));
    task_add_detail(task, "remaining", json_integer(remaining));
    task_add_detail(task, "path", path ? json_string(path) : json_null());
    return task_fail(task, PROBLEM_LIMIT_EXCEEDED, field,
                     "%s would bring %s to %" PRId64 ", and the limit is %" PRId64, field, limit_type, actual,
                     limit);
}

bool scopes_have_room(struct task *task, size_t more)
{
    int64_t count = (int64_t)json_object_size(scopes_of(task->session)->records);
    return count + (int64_t)more <= MAX_RECORDS ||
           scopes_refuse(task, "scope", "session_records", MAX_RECORDS, count + (int64_t)more,
                         MAX_RECORDS - count, NULL);
}

void scopes_warn(struct buffer *warning, const char *path, const char *reason)
{
    if (warning->size < SCOPE_WARNING_BYTES)
        buffer_printf(warning, "%s%s was not removed: %s.", warning->size ? " " : "",
                      utf8_tail(slice_of(path), WARNED_PATH_BYTES).data, reason);
}

static const char *next_removal(const struct scopes *scopes, const char *name)
{
    return json_member_string(json_array_get(scopes->removals, 0), name);
}

static void remove_next(struct session *session);

static void end_removal(struct session *session, int number)
{
    struct scopes *scopes = scopes_of(session);
    bool has_changed = number == ERRNO_CHANGED || number == ERRNO_NOT_A_FILE || number == EFBIG;
    if (number != 0 && number != ENOENT)
        scopes_warn(&scopes->warning, next_removal(scopes, "path"),
                    has_changed ? "it changed after it was exported" : file_reason(number));
    json_array_remove(scopes->removals, 0);
    remove_next(session);
}

static void on_removed(void *context, const struct file_answer *answer)
{
    end_removal(context, answer->number);
}

/* The digest is compared, since times would miss a write within one clock tick or through a mapping. */
static void on_read_again(void *context, const struct file_reading *reading)
{
    struct session *session = context;
    const struct scopes *scopes = scopes_of(session);
    if (reading->number || strcmp(reading->sha256, next_removal(scopes, "sha256")) != 0) {
        end_removal(session, reading->number ? reading->number : ERRNO_CHANGED);
        return;
    }
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_REMOVE_UNCHANGED, next_removal(scopes, "path"),
                                    FILE_NUMBER(reading->metadata.inode), FILE_NUMBER(reading->metadata.size),
                                    FILE_NUMBER(reading->metadata.changed_ns)),
        .must_finish = true,
    };
    sandbox_file_request(session->allocation->sandbox, &request, on_removed, session);
}

static void remove_next(struct session *session)
{
    struct scopes *scopes = scopes_of(session);
    if (json_array_size(scopes->removals) == 0) {
        json_decref(TAKE_PTR(scopes->removals));
        session_unblock(session);
        return;
    }
    const struct file_reading_spec spec = {
        .path = next_removal(scopes, "path"),
        .length = FILE_ABSENT,
        .most = SCOPE_MAX_FILE_BYTES,
        .refuses_link = true,
        .wants_digest = true,
        .must_finish = true,
    };
    sandbox_read_file(session->allocation->sandbox, &spec, on_read_again, session);
}

static void on_delivery(struct session *session, bool delivered)
{
    struct scopes *scopes = scopes_of(session);
    AUTO_JSON json_t *records = TAKE_PTR(scopes->unconfirmed);
    if (delivered)
        json_object_update(scopes->records, records);
    for (; !delivered && json_array_size(scopes->removals) > 0; json_array_remove(scopes->removals, 0))
        scopes_warn(&scopes->warning, next_removal(scopes, "path"),
                    "the result of its export was not delivered");
    remove_next(session);
}

void scopes_await_delivery(struct session *session, json_t *records, json_t *removals)
{
    struct scopes *scopes = scopes_of(session);
    scopes->unconfirmed = json_incref(records);
    scopes->removals = json_incref(removals);
    session_await_delivery(session, on_delivery);
}
