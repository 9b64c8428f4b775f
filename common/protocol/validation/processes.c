/* process.* and endpoint.*. */
#include "common/json/text.h"
#include "common/protocol/shape.h"
#include "common/protocol/validation/fields.h"

#include <signal.h>

enum {
    MAX_WAIT_MS = 60000,
    MAX_ATTACHED_MS = 86400000,
};

int signal_from_json(const json_t *value)
{
    if (shape_is_integer(value)) {
        int64_t number = json_int64(value, 0);
        return number >= 1 && number < NSIG ? (int)number : 0;
    }
    const char *name = json_string_value(value);
    if (!name || slice_has_nul(json_slice(value)))
        return 0;
    if (strncasecmp(name, "SIG", strlen("SIG")) == 0)
        name += strlen("SIG");
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    return 0;
}

static const char *check_input(const json_t *job)
{
    return shape_has(job, "stdin") && shape_has(job, "stdin_base64") ? "has both stdin and stdin_base64"
                                                                     : NULL;
}

static const char *check_stream(const json_t *value)
{
    struct slice name = json_slice(value);
    return slice_is(name, "stdout") || slice_is(name, "stderr") ? NULL : "must be \"stdout\" or \"stderr\"";
}

static const char *check_signal(const json_t *value)
{
    return signal_from_json(value) ? NULL
                                   : "must be a number from 1 to 64, or a name such as TERM or SIGTERM";
}

static const struct shape cells = {SHAPE_INTEGER, .least = 1, .most = UINT16_MAX};
static const struct shape pty = {SHAPE_OBJECT,
                                 .members = {MEMBERS(OPTIONAL("cols", &cells), OPTIONAL("rows", &cells))}};

static const struct shape_member process_members[] = {REQUIRED("process", &label_shape), {0}};
static const struct shape_member port_members[] = {
    REQUIRED("port", SHAPE(SHAPE_INTEGER, .least = 1, .most = UINT16_MAX)), {0}};

const struct shape process_start_shape = {
    SHAPE_OBJECT,
    .members = {job_members, session_members, command_members,
                MEMBERS(OPTIONAL("process", &label_shape), OPTIONAL("env", &variables_shape),
                        OPTIONAL("cwd", &path_shape), OPTIONAL("pty", &pty),
                        OPTIONAL("attached_ms", SHAPE(SHAPE_INTEGER, .least = 1, .most = MAX_ATTACHED_MS)),
                        OPTIONAL("live_output", &boolean_shape))},
    .check = shape_check_command,
};

const struct shape process_write_shape = {
    SHAPE_OBJECT,
    .members = {job_members, session_members, process_members,
                MEMBERS(OPTIONAL("stdin", &text_shape), OPTIONAL("stdin_base64", &base64_shape),
                        OPTIONAL("close", &boolean_shape))},
    .check = check_input,
};

const struct shape process_read_shape =
    SESSION_JOB(process_members, MEMBERS(OPTIONAL("stream", SHAPE(SHAPE_TEXT, .check = check_stream)),
                                         OPTIONAL("offset", &count_shape),
                                         OPTIONAL("wait_ms", SHAPE(SHAPE_INTEGER, .most = MAX_WAIT_MS))));

const struct shape process_resize_shape = SESSION_JOB(process_members, MEMBERS(REQUIRED("pty", &pty)));

const struct shape process_signal_shape =
    SESSION_JOB(process_members, MEMBERS(OPTIONAL("signal", SHAPE(SHAPE_ANY, .check = check_signal))));

const struct shape process_list_shape = SESSION_JOB();

const struct shape endpoint_open_shape = SESSION_JOB(port_members);

const struct shape endpoint_close_shape = SESSION_JOB(port_members);
