#include "common/protocol/job_shapes.h"

#include "common/base/base64.h"
#include "common/base/clock.h"
#include "common/protocol/json_text.h"

#include <ctype.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    MAX_LABELS = 16,
    MAX_GPU_NAMES = 16,
    MAX_GPU_INDEX = 1023,
    MAX_ALLOWED_HOSTS = 64,
    MAX_ID_BYTES = 1024,
    MAX_LABEL_BYTES = 256,
    MAX_PATH_BYTES = 4095,       /* PATH_MAX, less its NUL */
    MAX_ARGUMENT_BYTES = 131071, /* the kernel's MAX_ARG_STRLEN, less its NUL */
    MAX_VARIABLE_NAME_BYTES = 255,
    MAX_VARIABLE_BYTES = MAX_ARGUMENT_BYTES - MAX_VARIABLE_NAME_BYTES - 1,
    MAX_SANDBOX_ENV_BYTES = 65536, /* every description of the session repeats it */
};

static const double max_ttl_ms = 10 * 365 * 86400e3;

static bool has(const json_t *object, const char *name)
{
    return json_member(object, name) != NULL;
}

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

static const char *check_variable_names(const json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value)
        if (*name == '\0' || strchr(name, '=') || strlen(name) > MAX_VARIABLE_NAME_BYTES)
            return "has a name that is empty, holds '=' or is longer than 255 bytes";
    return NULL;
}

static const char *check_sandbox_variables(const json_t *variables)
{
    if (json_text_size(variables) > MAX_SANDBOX_ENV_BYTES)
        return "is larger than 65536 bytes of JSON";
    return check_variable_names(variables);
}

static const char *check_absolute(const json_t *value)
{
    return json_string_value(value)[0] == '/' ? NULL : "must be an absolute path";
}

static const char *check_mode(const json_t *value)
{
    const char *mode = json_string_value(value);
    size_t digits = strspn(mode, "01234567");
    return mode[digits] == '\0' && digits >= 1 && digits <= 4 ? NULL : "must be octal text, such as \"755\"";
}

static const char *check_file(const json_t *file)
{
    return has(file, "content") != has(file, "content_base64") ? NULL
                                                               : "needs one of content and content_base64";
}

static const char *check_ttl(const json_t *value)
{
    if (slice_is(json_slice(value), "never") ||
        (shape_is_integer(value) && json_number_value(value) >= 1 && json_number_value(value) <= max_ttl_ms))
        return NULL;
    return "must be \"never\", or an integer from 1 to 315360000000 (ten years)";
}

static const char *check_program(const json_t *job)
{
    return has(job, "stdin") && has(job, "stdin_base64") ? "has both stdin and stdin_base64" : NULL;
}

static const char *check_exec(const json_t *job)
{
    return has(job, "command") != has(job, "argv") ? check_program(job) : "needs one of command and argv";
}

static const char *check_create(const json_t *job)
{
    return has(job, "session") && has(job, "reuse_key") ? "has both session and reuse_key" : NULL;
}

/* Such a name is one argument of pip's or npm's, and must not read as an option. */
static const char *check_package(const json_t *value)
{
    const char *name = json_string_value(value);
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7F)
            return "must not hold a control character";
    return isalnum((unsigned char)*name) || *name == '@' ? NULL : "must start with a letter, a digit or '@'";
}

static const char *check_image(const json_t *value)
{
    const char *name = json_string_value(value);
    size_t size = strspn(name, ALPHANUMERIC "._-/:@");
    if (isalnum((unsigned char)*name) && name[size] == '\0' && !strstr(name, ".."))
        return NULL;
    return "must be an image's name: letters, digits and . _ - / : @, starting with a letter or a digit";
}

static const char *check_subpath(const json_t *value)
{
    const char *subpath = json_string_value(value);
    for (const char *at = subpath; (at = strstr(at, "..")); at++)
        if ((at == subpath || at[-1] == '/') && (at[2] == '/' || at[2] == '\0'))
            return "must not hold '..'";
    return *subpath == '/' ? "must be relative to the volume" : NULL;
}

static bool is_word(const json_t *value)
{
    struct slice word = json_slice(value);
    return word.size >= 1 && word.size <= MAX_LABEL_BYTES && !slice_has_nul(word);
}

static bool is_list_of(const json_t *list, size_t most, bool (*is_item)(const json_t *item))
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!is_item(json_array_get(list, i)))
            return false;
    return json_is_array(list) && json_array_size(list) <= most;
}

static const char *check_labels(const json_t *labels)
{
    bool is_good = is_list_of(labels, MAX_LABELS, is_word) ||
                   (json_is_object(labels) && json_object_size(labels) <= MAX_LABELS);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)labels, name, value)
        is_good &= *name && strlen(name) <= MAX_LABEL_BYTES && (json_is_null(value) || is_word(value));
    return is_good ? NULL : "must be an object or a list of at most 16 strings, each of 1 to 256 bytes";
}

static bool is_gpu(const json_t *value)
{
    return is_word(value) || (shape_is_integer(value) && json_number_value(value) >= 0 &&
                              json_number_value(value) <= MAX_GPU_INDEX);
}

static const char *check_gpus(const json_t *gpus)
{
    if (slice_is(json_slice(gpus), "all") || is_list_of(gpus, MAX_GPU_NAMES, is_gpu))
        return NULL;
    return "must be \"all\", or a list of at most 16 indexes and CDI names";
}

static const char *check_network(const json_t *network)
{
    size_t members = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)network, name, value)
        members += !json_is_null(value);
    if (slice_is(json_slice(network), "none") || slice_is(json_slice(network), "full") ||
        (members == 1 && is_list_of(json_member(network, "allow"), MAX_ALLOWED_HOSTS, is_word)))
        return NULL;
    return "must be \"none\", \"full\", or {\"allow\": [at most 64 hosts]}";
}

#define SHAPE(kind, ...) (&(const struct shape){.type = (kind), __VA_ARGS__})
#define MEMBERS(...) ((const struct shape_member[]){__VA_ARGS__, {0}})
#define OPTIONAL(name, shape) \
    {                         \
        name, shape, false    \
    }
#define REQUIRED(name, shape) \
    {                         \
        name, shape, true     \
    }

const struct shape id_shape = {SHAPE_ANY, .check = check_id};
const struct shape label_shape = {SHAPE_TEXT, .least = 1, .most = MAX_LABEL_BYTES};
const struct shape topic_shape = {SHAPE_C_TEXT, .least = 1, .most = 249, .check = check_topic};

static const struct shape anything = {.type = SHAPE_ANY};
static const struct shape text = {.type = SHAPE_TEXT};
static const struct shape base64 = {SHAPE_TEXT, .check = check_base64};
static const struct shape positive = {SHAPE_INTEGER, .least = 1};
static const struct shape path = {SHAPE_C_TEXT, .least = 1, .most = MAX_PATH_BYTES};
static const struct shape argument = {SHAPE_C_TEXT, .most = MAX_ARGUMENT_BYTES};
static const struct shape variable = {SHAPE_C_TEXT, .most = MAX_VARIABLE_BYTES};
static const struct shape language = {SHAPE_C_TEXT, .least = 1, .most = 64};
static const struct shape boolean = {.type = SHAPE_BOOLEAN};
static const struct shape place = {SHAPE_C_TEXT, .least = 1, .most = 1024, .check = check_absolute};
static const struct shape package = {SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES,
                                     .check = check_package};
static const struct shape ttl = {SHAPE_ANY, .check = check_ttl};

static const struct shape_member limit_members[] = {
    OPTIONAL("timeout_ms", &positive),
    OPTIONAL("cpu_ms", &positive),
    OPTIONAL("memory_mib", &positive),
    OPTIONAL("cpus", SHAPE(SHAPE_NUMBER, .least = 0.01)),
    OPTIONAL("pids", &positive),
    OPTIONAL("disk_mib", &positive),
    OPTIONAL("output_bytes", SHAPE(SHAPE_INTEGER, .least = 0)),
    OPTIONAL("compile_timeout_ms", &positive),
    OPTIONAL("compile_memory_mib", &positive),
    {0},
};

static const struct shape_member volume_members[] = {
    REQUIRED("name", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES)),
    REQUIRED("path", &place),
    OPTIONAL("subpath", SHAPE(SHAPE_C_TEXT, .most = 1024, .check = check_subpath)),
    OPTIONAL("read_only", &boolean),
    {0},
};

static const struct shape_member sandbox_members[] = {
    OPTIONAL("image", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES, .check = check_image)),
    OPTIONAL("workdir", &place),
    OPTIONAL("read_only_rootfs", &boolean),
    OPTIONAL("shm_mib", &positive),
    OPTIONAL("network", SHAPE(SHAPE_ANY, .check = check_network)),
    OPTIONAL("volumes",
             SHAPE(SHAPE_ARRAY, .most = 16, .item = SHAPE(SHAPE_OBJECT, .members = {volume_members}))),
    OPTIONAL("gpus", SHAPE(SHAPE_ANY, .check = check_gpus)),
    OPTIONAL("labels", SHAPE(SHAPE_ANY, .check = check_labels)),
    OPTIONAL("env", SHAPE(SHAPE_MAP, .most = 1024, .item = &variable, .check = check_sandbox_variables)),
    {0},
};

static const struct shape_member file_members[] = {
    REQUIRED("path", &path),
    OPTIONAL("mode", SHAPE(SHAPE_C_TEXT, .check = check_mode)),
    OPTIONAL("content", &text),
    OPTIONAL("content_base64", &base64),
    {0},
};

static const struct shape files = {
    SHAPE_ARRAY,
    .most = 4096,
    .item = SHAPE(SHAPE_OBJECT, .members = {file_members}, .check = check_file),
};

static const struct shape_member job_members[] = {
    OPTIONAL("v", &positive),
    OPTIONAL("id", &id_shape),
    OPTIONAL("op", &text),
    OPTIONAL("session", &label_shape),
    OPTIONAL("create", &boolean),
    OPTIONAL("tenant", &label_shape),
    OPTIONAL("batch", &label_shape),
    OPTIONAL("meta", &anything),
    OPTIONAL("reply_to", &topic_shape),
    OPTIONAL("deadline", SHAPE(SHAPE_C_TEXT, .most = 64, .check = check_timestamp)),
    OPTIONAL("max_attempts", SHAPE(SHAPE_INTEGER, .least = 1, .most = 100)),
    OPTIONAL("limits", SHAPE(SHAPE_OBJECT, .members = {limit_members})),
    OPTIONAL("sandbox", SHAPE(SHAPE_OBJECT, .members = {sandbox_members})),
    {0},
};

static const struct shape_member program_members[] = {
    OPTIONAL("stdin", &text),
    OPTIONAL("stdin_base64", &base64),
    OPTIONAL("env", SHAPE(SHAPE_MAP, .most = 1024, .item = &variable, .check = check_variable_names)),
    OPTIONAL("cwd", &path),
    OPTIONAL("files", &files),
    OPTIONAL("collect", SHAPE(SHAPE_ARRAY, .most = 64, .item = &path)),
    {0},
};

static const struct shape_member in_session[] = {REQUIRED("session", &label_shape), {0}};

const struct shape run_shape = {
    SHAPE_OBJECT,
    .members = {job_members, program_members,
                MEMBERS(REQUIRED("code", &text),
                        OPTIONAL("packages", SHAPE(SHAPE_ARRAY, .most = 256, .item = &package)),
                        OPTIONAL("language", &language),
                        OPTIONAL("args", SHAPE(SHAPE_ARRAY, .most = 4096, .item = &argument)))},
    .check = check_program,
};

const struct shape exec_shape = {
    SHAPE_OBJECT,
    .members = {job_members, program_members,
                MEMBERS(OPTIONAL("command", &argument),
                        OPTIONAL("argv", SHAPE(SHAPE_ARRAY, .least = 1, .most = 4096, .item = &argument)))},
    .check = check_exec,
};

const struct shape install_shape = {
    SHAPE_OBJECT,
    .members = {job_members, in_session,
                MEMBERS(OPTIONAL("language", &language),
                        REQUIRED("packages", SHAPE(SHAPE_ARRAY, .least = 1, .most = 256, .item = &package)))},
};

const struct shape undecided_shape = {
    SHAPE_OBJECT,
    .members = {job_members, program_members,
                MEMBERS(OPTIONAL("code", &anything), OPTIONAL("language", &anything),
                        OPTIONAL("args", &anything), OPTIONAL("packages", &anything),
                        OPTIONAL("command", &anything), OPTIONAL("argv", &anything))},
};

const struct shape session_create_shape = {
    SHAPE_OBJECT,
    .members = {job_members, MEMBERS(OPTIONAL("reuse_key", &label_shape), OPTIONAL("language", &language),
                                     OPTIONAL("files", &files), OPTIONAL("ttl_ms", &ttl))},
    .check = check_create,
};

const struct shape session_get_shape = {SHAPE_OBJECT, .members = {job_members, in_session}};
const struct shape session_destroy_shape = {SHAPE_OBJECT, .members = {job_members, in_session}};
const struct shape session_kill_shape = {SHAPE_OBJECT, .members = {job_members, in_session}};

const struct shape session_renew_shape = {
    SHAPE_OBJECT,
    .members = {job_members, in_session, MEMBERS(OPTIONAL("ttl_ms", &ttl))},
};

const struct shape session_list_shape = {
    SHAPE_OBJECT,
    .members = {job_members, MEMBERS(OPTIONAL("cursor", SHAPE(SHAPE_C_TEXT, .most = 1024)),
                                     OPTIONAL("limit", SHAPE(SHAPE_INTEGER, .least = 1, .most = 1000)))},
};

const struct shape cluster_status_shape = {SHAPE_OBJECT, .members = {job_members}};
