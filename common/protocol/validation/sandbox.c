/* A job's `limits` and `sandbox`. */
#include "common/base/name.h"
#include "common/protocol/validation/fields.h"

#include <ctype.h>

enum {
    MAX_LABELS = 16,
    MAX_GPU_NAMES = 16,
    MAX_GPU_INDEX = 1023,
    MAX_ALLOWED_HOSTS = 64,
    MAX_SANDBOX_ENV_BYTES = 65536, /* every description of the session repeats it */
};

static const char *check_sandbox_variables(const json_t *variables)
{
    if (json_text_size(variables) > MAX_SANDBOX_ENV_BYTES)
        return "is larger than 65536 bytes of JSON";
    return shape_check_variable_names(variables);
}

static const char *check_absolute(const json_t *value)
{
    return json_string_value(value)[0] == '/' ? NULL : "must be an absolute path";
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

static const struct shape absolute_path = {SHAPE_C_TEXT, .least = 1, .most = 1024, .check = check_absolute};

static const struct shape_member limit_members[] = {
    OPTIONAL("timeout_ms", &positive_shape),
    OPTIONAL("cpu_ms", &positive_shape),
    OPTIONAL("memory_mib", &positive_shape),
    OPTIONAL("cpus", SHAPE(SHAPE_NUMBER, .least = 0.01)),
    OPTIONAL("pids", &positive_shape),
    OPTIONAL("disk_mib", &positive_shape),
    OPTIONAL("output_bytes", SHAPE(SHAPE_INTEGER, .least = 0)),
    OPTIONAL("compile_timeout_ms", &positive_shape),
    OPTIONAL("compile_memory_mib", &positive_shape),
    {0},
};

static const struct shape_member volume_members[] = {
    REQUIRED("name", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES)),
    REQUIRED("path", &absolute_path),
    OPTIONAL("subpath", SHAPE(SHAPE_C_TEXT, .most = 1024, .check = check_subpath)),
    OPTIONAL("read_only", &boolean_shape),
    {0},
};

static const struct shape_member sandbox_members[] = {
    OPTIONAL("image", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES, .check = check_image)),
    OPTIONAL("workdir", &absolute_path),
    OPTIONAL("read_only_rootfs", &boolean_shape),
    OPTIONAL("shm_mib", &positive_shape),
    OPTIONAL("network", SHAPE(SHAPE_ANY, .check = check_network)),
    OPTIONAL("volumes",
             SHAPE(SHAPE_ARRAY, .most = 16, .item = SHAPE(SHAPE_OBJECT, .members = {volume_members}))),
    OPTIONAL("gpus", SHAPE(SHAPE_ANY, .check = check_gpus)),
    OPTIONAL("labels", SHAPE(SHAPE_ANY, .check = check_labels)),
    OPTIONAL("env",
             SHAPE(SHAPE_MAP, .most = 1024, .item = &variable_shape, .check = check_sandbox_variables)),
    OPTIONAL("profile", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES)),
    {0},
};

const struct shape limits_shape = {SHAPE_OBJECT, .members = {limit_members}};
const struct shape sandbox_shape = {SHAPE_OBJECT, .members = {sandbox_members}};
