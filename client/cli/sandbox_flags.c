#include "client/cli/sandbox_flags.h"

#include "client/cli/job_fields.h"
#include "common/alloc/alloc.h"

static json_t *sandbox_field(const struct invocation *invocation, const char *name)
{
    return json_member(json_member(invocation->job, "sandbox"), name);
}

static int grant(struct invocation *invocation, const char *setting, const char *value)
{
    AUTO_BUFFER struct buffer item = {0};
    for (; *value; value++)
        buffer_printf(&item, "%s%c", *value == ',' ? "\\" : "", *value);
    invocation_note_setting(invocation->worker_flags, setting, buffer_slice(&item).data);
    return 0;
}

static int append(struct invocation *invocation, const char *field, const char *value, struct error *error)
{
    json_t *text = job_text(slice_of(value), error);
    return text ? job_append(invocation->job, field, text) : -error->number;
}

int choose_network(struct invocation *invocation, UNUSED const struct option *option, const char *value,
                   struct error *error)
{
    if (strcmp(value, "none") == 0 || strcmp(value, "full") == 0)
        job_set(invocation->job, "sandbox.network", json_string(value));
    else if (strcmp(value, "allow") != 0)
        return error_set(error, EINVAL, "'%s' is not none, allow or full; --allow-host names a host", value);
    else if (!json_is_object(sandbox_field(invocation, "network")))
        job_set(invocation->job, "sandbox.network", json_pack("{s[]}", "allow"));
    return grant(invocation, "network", value);
}

int allow_host(struct invocation *invocation, const struct option *option, const char *value,
               struct error *error)
{
    choose_network(invocation, option, "allow", error);
    return append(invocation, option->field, value, error);
}

static json_t *parse_volume(const char *value, struct error *error)
{
    struct slice name = {value, strcspn(value, "/:")}, source = {value, strcspn(value, ":")};
    struct slice path = slice_of(value + source.size + (value[source.size] == ':'));
    const char *mode = strrchr(path.data, ':');
    bool has_mode = mode && (strcmp(mode, ":ro") == 0 || strcmp(mode, ":rw") == 0);
    if (name.size == 0 || path.data[0] != '/') {
        error_set(error, EINVAL, "'%s' is not NAME[/SUBPATH]:/PATH[:ro]; for a folder of yours, see --mount",
                  value);
        return NULL;
    }
    json_t *volume = alloc_checked(json_object());
    job_set(volume, "name", json_from_bytes(name));
    job_set(volume, "path", json_stringn(path.data, has_mode ? (size_t)(mode - path.data) : path.size));
    if (source.size > name.size)
        job_set(volume, "subpath", json_stringn(value + name.size + 1, source.size - name.size - 1));
    if (has_mode)
        job_set(volume, "read_only", json_boolean(strcmp(mode, ":ro") == 0));
    return volume;
}

int add_volume(struct invocation *invocation, const struct option *option, const char *value,
               struct error *error)
{
    /* NAME=DIR is the worker's setting, which declares one. */
    if (value[strcspn(value, "=/:")] == '=') {
        invocation->needs_local = "--volume NAME=DIR";
        invocation_note_setting(invocation->worker_flags, "volume", value);
        return 0;
    }
    AUTO_JSON json_t *text = job_text(slice_of(value), error);
    json_t *volume = text ? parse_volume(value, error) : NULL;
    return volume ? job_append(invocation->job, option->field, volume) : -error->number;
}

int add_gpu(struct invocation *invocation, const struct option *option, const char *value,
            struct error *error)
{
    bool wants_all = strcmp(value, "all") == 0;
    if (!wants_all)
        grant(invocation, "gpu", value);
    if (wants_all || json_is_string(sandbox_field(invocation, "gpus")))
        return job_set(invocation->job, option->field, json_string("all"));
    return append(invocation, option->field, value, error);
}

int add_label(struct invocation *invocation, const struct option *option, const char *value,
              struct error *error)
{
    grant(invocation, "label", value);
    return append(invocation, option->field, value, error);
}
