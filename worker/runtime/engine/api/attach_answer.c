#include "worker/runtime/engine/api/attach_answer.h"

#include "common/json/text.h"

#define BLANK_LINE "\r\n\r\n"

enum {
    MAX_HEADER_BYTES = 16384,
};

/* Podman sets the container up in this call, so its refusal has the reason: one line, perhaps of JSON. */
static int read_refusal(struct slice all, const char *body, struct error *error)
{
    if (!strchr(body, '\n') && !strstr(all.data, "Content-Length: 0\r\n") && all.size < MAX_HEADER_BYTES)
        return 0;
    const char *object = strchr(body, '{');
    AUTO_JSON json_t *json = object ? json_loads(object, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const char *message = json_string_value(json_member(json, "message"));
    if (message)
        return error_set(error, EIO, "%s", message);
    return error_set(error, EIO, "the engine refuses to attach: %.*s %.*s", (int)strcspn(all.data, "\r\n"),
                     all.data, (int)strcspn(body, "\r\n"), body);
}

ssize_t attach_answer_read(const struct buffer *bytes, struct error *error)
{
    struct slice all = buffer_slice(bytes);
    const char *blank = strstr(all.data, BLANK_LINE);
    if (!blank)
        return all.size < MAX_HEADER_BYTES ? 0 : read_refusal(all, "", error);
    const char *status = strchrnul(all.data, ' '), *body = blank + strlen(BLANK_LINE);
    if (strncmp(status, " 101", 4) != 0 && strncmp(status, " 200", 4) != 0)
        return read_refusal(all, body, error);
    return body - all.data;
}
