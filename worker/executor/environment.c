#include "worker/executor/environment.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/path.h"
#include "common/protocol/sandbox_field.h"
#include "worker/runtime/driver/spec.h"

enum {
    DEFAULT_SHM_MIB = 64,
};

void variables_merge(json_t *into, const json_t *from)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)from, name, value)
        if (!json_is_null(value))
            json_object_set(into, name, value);
}

static const char *text_of(const json_t *object, const char *name, const char *otherwise)
{
    const char *text = json_string_value(json_member(object, name));
    return text ? text : otherwise;
}

static json_t *canonical_volume(const json_t *wanted, const struct policy *policy)
{
    const char *name = text_of(wanted, "name", "");
    const struct volume *volume = policy_find_volume(policy, name);
    const json_t *read_only = json_member(wanted, "read_only");
    AUTO_FREE char *path = path_normalise(text_of(wanted, "path", ""));
    AUTO_FREE char *subpath = path_normalise(text_of(wanted, "subpath", ""));
    return json_pack("{ss ss ss? sb}", "name", name, "path", path, "subpath", subpath[1] ? subpath + 1 : NULL,
                     "read_only", read_only ? json_is_true(read_only) : volume && volume->read_only);
}

/* A field replaces the profile's as a whole. */
static json_t *laid_over(const struct profile *profile, const json_t *wanted)
{
    if (!profile)
        return json_incref((json_t *)wanted);
    json_t *sandbox = alloc_checked(json_object());
    variables_merge(sandbox, profile->sandbox);
    variables_merge(sandbox, wanted);
    return sandbox;
}

struct environment environment_of(const json_t *wanted, const struct profile *profile,
                                  const struct policy *policy, const char *image)
{
    AUTO_JSON json_t *sandbox = laid_over(profile, wanted);
    const json_t *listed = json_member(sandbox, "volumes");
    json_t *env = json_object(), *volumes = json_array(), *network = json_member(sandbox, "network");
    variables_merge(env, profile ? json_member(profile->sandbox, "env") : NULL);
    variables_merge(env, json_member(wanted, "env"));
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_array_append_new(volumes, canonical_volume(json_array_get(listed, i), policy));
    AUTO_FREE char *workdir = path_normalise(text_of(sandbox, "workdir", DEFAULT_WORKDIR));

    json_t *fields = alloc_checked(json_object());
    json_object_set_new(fields, "image", json_string(text_of(sandbox, "image", image)));
    json_object_set_new(fields, "workdir", json_string(workdir));
    json_object_set_new(fields, "env", env);
    json_object_set_new(fields, "read_only_rootfs",
                        json_boolean(!json_is_false(json_member(sandbox, "read_only_rootfs"))));
    json_object_set_new(fields, "shm_mib",
                        json_integer(json_int64(json_member(sandbox, "shm_mib"), DEFAULT_SHM_MIB)));
    json_object_set_new(fields, "network",
                        json_is_object(network) ? json_pack("{sO}", "allow", json_member(network, "allow"))
                                                : json_string(sandbox_field_network_kind(sandbox)));
    json_object_set_new(fields, "volumes", volumes);
    json_object_set_new(fields, "gpus", sandbox_field_gpus(sandbox));
    json_object_set_new(fields, "labels", sandbox_field_labels(sandbox));
    if (profile)
        json_object_set_new(fields, "profile", json_string(profile->name));
    return (struct environment){fields, profile, text_of(fields, "image", ""), text_of(fields, "workdir", ""),
                                env};
}

void environment_release(struct environment *environment)
{
    json_decref(environment->fields);
    *environment = (struct environment){0};
}

bool environment_agrees(const struct environment *environment, const struct job *job,
                        const struct policy *policy, struct problem *problem)
{
    json_t *sandbox = job_field(job, "sandbox"), *value;
    if (!sandbox)
        return true;
    AUTO_ENVIRONMENT struct environment wanted = environment_of(sandbox, environment->profile, policy, "");
    const char *name;
    json_object_foreach (sandbox, name, value) {
        const json_t *canonical = strcmp(name, "profile") == 0 ? value : json_object_get(wanted.fields, name);
        if (json_is_null(value) || json_equal(canonical, json_object_get(environment->fields, name)))
            continue;
        char field[64];
        snprintf(field, sizeof field, "sandbox.%s", name);
        return problem_set(problem, PROBLEM_SESSION_CONFLICT, field,
                           "%s differs from the one that the session was created with", field);
    }
    return true;
}

/* The mount that is deepest in the sandbox is the one that holds it. */
struct holder {
    const char *workdir;
    size_t depth;
    char *host_path;
};

static void consider(struct holder *holder, const char *path, const char *host_dir, const char *subpath)
{
    const char *rest = path_beneath(path, holder->workdir);
    if (!rest || strlen(path) < holder->depth)
        return;
    holder->depth = strlen(path);
    free(holder->host_path);
    holder->host_path = alloc_printf("%s%s%s%s", host_dir, subpath ? "/" : "", subpath ? subpath : "", rest);
}

char *environment_host_workdir(const struct environment *environment, const struct policy *policy)
{
    struct holder holder = {.workdir = environment->workdir};
    for (size_t i = 0; i < policy->volume_count; i++)
        if (policy->volumes[i].path)
            consider(&holder, policy->volumes[i].path, policy->volumes[i].host_dir, NULL);

    const json_t *volumes = json_member(environment->fields, "volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *wanted = json_array_get(volumes, i);
        const struct volume *volume = policy_find_volume(policy, text_of(wanted, "name", ""));
        if (volume)
            consider(&holder, text_of(wanted, "path", ""), volume->host_dir,
                     text_of(wanted, "subpath", NULL));
    }
    return holder.host_path;
}
