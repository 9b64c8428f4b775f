#include "common/protocol/validation/fields.h"

#include "common/base/base64.h"
#include "common/base/clock.h"
#include "common/base/name.h"

enum {
    MAX_ID_BYTES = 1024,
    MAX_URL_BYTES = 8192,
    MAX_VARIABLE_NAME_BYTES = 255,
    MAX_VARIABLE_BYTES = MAX_ARGUMENT_BYTES - MAX_VARIABLE_NAME_BYTES - 1,
    SHA256_DIGITS = 64,
};

static const char *check_id(const json_t *value)
{
    if (shape_is_integer(value) || (json_is_string(value) && json_string_length(value) <= MAX_ID_BYTES))
        return NULL;
    return "must be an integer, or a string of at most 1024 bytes";
}

static const char *check_topic(const json_t *value)
{
    const char *name = json_string_value(value);
    size_t size = strspn(name, ALPHANUMERIC "._-");
    return name[size] == '\0' ? NULL : "must be a topic's name: letters, digits, '.', '_' and '-'";
}

static const char *check_timestamp(const json_t *value)
{
    int64_t ms;
    return timestamp_parse(json_string_value(value), &ms)
               ? NULL
               : "must be an RFC 3339 time with its zone, such as 2030-01-02T03:04:05Z";
}

static const char *check_base64(const json_t *value)
{
    return base64_is_valid(json_slice(value)) ? NULL : "must be base64";
}

const char *shape_check_variable_names(const json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value)
        if (*name == '\0' || strchr(name, '=') || strlen(name) > MAX_VARIABLE_NAME_BYTES)
            return "has a name that is empty, holds '=' or is longer than 255 bytes";
    return NULL;
}

static const char *check_mode(const json_t *value)
{
    const char *mode = json_string_value(value);
    size_t digits = strspn(mode, "01234567");
    return mode[digits] == '\0' && digits >= 1 && digits <= 4 ? NULL : "must be octal text, such as \"755\"";
}

static bool is_sha256(const char *text)
{
    return strspn(text, "0123456789abcdef") == SHA256_DIGITS && text[SHA256_DIGITS] == '\0';
}

const char *shape_check_sha256(const json_t *value)
{
    return is_sha256(json_string_value(value)) ? NULL : "must be 64 hexadecimal digits in lower case";
}

static const char *check_blob(const json_t *value)
{
    static const char prefix[] = "sha256:";
    const char *name = json_string_value(value);
    bool is_good = strncmp(name, prefix, strlen(prefix)) == 0 && is_sha256(name + strlen(prefix));
    return is_good ? NULL : "must be \"sha256:\" and 64 hexadecimal digits in lower case";
}

const char *shape_check_content(const json_t *file)
{
    int given = 0;
    for (const struct shape_member *member = content_members; member->name; member++)
        given += shape_has(file, member->name);
    return given == 1 ? NULL : "needs one of content, content_base64, url and blob";
}

const char *shape_check_command(const json_t *job)
{
    return shape_has(job, "command") != shape_has(job, "argv") ? NULL : "needs one of command and argv";
}

const struct shape id_shape = {SHAPE_ANY, .check = check_id};
const struct shape label_shape = {SHAPE_TEXT, .least = 1, .most = MAX_LABEL_BYTES};
const struct shape topic_shape = {SHAPE_C_TEXT, .least = 1, .most = 249, .check = check_topic};
const struct shape any_shape = {.type = SHAPE_ANY};
const struct shape boolean_shape = {.type = SHAPE_BOOLEAN};
const struct shape positive_shape = {SHAPE_INTEGER, .least = 1};
/* Every reader of JSON holds an integer up to this one exactly. */
const struct shape count_shape = {SHAPE_INTEGER, .most = 0x1p53};
const struct shape text_shape = {.type = SHAPE_TEXT};
const struct shape base64_shape = {SHAPE_TEXT, .check = check_base64};
const struct shape path_shape = {SHAPE_C_TEXT, .least = 1, .most = MAX_PATH_BYTES};
const struct shape mode_shape = {SHAPE_C_TEXT, .check = check_mode};
const struct shape argument_shape = {SHAPE_C_TEXT, .most = MAX_ARGUMENT_BYTES};
const struct shape language_shape = {SHAPE_C_TEXT, .least = 1, .most = 64};
const struct shape blob_shape = {SHAPE_C_TEXT, .check = check_blob};
const struct shape variable_shape = {SHAPE_C_TEXT, .most = MAX_VARIABLE_BYTES};
const struct shape variables_shape = {SHAPE_MAP, .most = 1024, .item = &variable_shape,
                                      .check = shape_check_variable_names};

const struct shape files_shape = {
    SHAPE_ARRAY,
    .most = MAX_FILES,
    .item = SHAPE(SHAPE_OBJECT, .members = {file_members, content_members}, .check = shape_check_content),
};

const struct shape_member job_members[] = {
    OPTIONAL("v", &positive_shape),
    OPTIONAL("id", &id_shape),
    OPTIONAL("op", &text_shape),
    OPTIONAL("session", &label_shape),
    OPTIONAL("create", &boolean_shape),
    OPTIONAL("tenant", &label_shape),
    OPTIONAL("batch", &label_shape),
    OPTIONAL("meta", &any_shape),
    OPTIONAL("reply_to", &topic_shape),
    OPTIONAL("deadline", SHAPE(SHAPE_C_TEXT, .most = 64, .check = check_timestamp)),
    OPTIONAL("max_attempts", SHAPE(SHAPE_INTEGER, .least = 1, .most = 100)),
    OPTIONAL("limits", &limits_shape),
    OPTIONAL("sandbox", &sandbox_shape),
    {0},
};

const struct shape_member session_members[] = {REQUIRED("session", &label_shape), {0}};
const struct shape_member file_members[] = {
    REQUIRED("path", &path_shape), OPTIONAL("mode", &mode_shape), {0}};

const struct shape_member content_members[] = {
    OPTIONAL("content", &text_shape),
    OPTIONAL("content_base64", &base64_shape),
    OPTIONAL("url", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_URL_BYTES)),
    OPTIONAL("blob", &blob_shape),
    {0},
};

const struct shape_member command_members[] = {
    OPTIONAL("command", &argument_shape),
    OPTIONAL("argv", SHAPE(SHAPE_ARRAY, .least = 1, .most = 4096, .item = &argument_shape)),
    {0},
};

const char *shape_check_input(const json_t *object)
{
    int inputs =
        shape_has(object, "stdin") + shape_has(object, "stdin_base64") + shape_has(object, "stdin_blob");
    return inputs > 1 ? "has more than one of stdin, stdin_base64 and stdin_blob" : NULL;
}

const struct shape arguments_shape = {SHAPE_ARRAY, .most = 4096, .item = &argument_shape};

const struct shape_member input_members[] = {
    OPTIONAL("stdin", &text_shape),
    OPTIONAL("stdin_base64", &base64_shape),
    OPTIONAL("stdin_blob", &blob_shape),
    {0},
};
