#include "worker/executor/sandbox_options.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/path.h"
#include "common/protocol/sandbox_field.h"

enum {
    DEFAULT_SHM_MIB = 64,
};

void merge_members(json_t *into, const json_t *from)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)from, name, value)
        if (!json_is_null(value))
            json_object_set(into, name, value);
}

static const char *text_of(const json_t *object, const char *name, const char *otherwise)
{
    return json_member_string(object, name) ?: otherwise;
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

/* A field of the job replaces the profile's field as a whole. */
static json_t *with_profile(const struct profile *profile, const json_t *wanted)
{
    if (!profile)
        return json_incref((json_t *)wanted);
    json_t *sandbox = alloc_checked(json_object());
    merge_members(sandbox, profile->sandbox);
    merge_members(sandbox, wanted);
    return sandbox;
}

static void list_mounts(struct sandbox_options *options, const json_t *volumes, const struct policy *policy)
{
    size_t most = json_array_size(volumes) + policy->volume_count;
    options->mounts = alloc_zeroed(most, sizeof *options->mounts);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *wanted = json_array_get(volumes, i);
        const struct volume *volume = policy_find_volume(policy, text_of(wanted, "name", ""));
        if (volume)
            options->mounts[options->mount_count++] = (struct mount_spec){
                volume->host_dir, text_of(wanted, "subpath", NULL), text_of(wanted, "path", ""),
                json_is_true(json_member(wanted, "read_only"))};
    }
    for (size_t i = 0; i < policy->volume_count; i++) {
        const struct volume *volume = &policy->volumes[i];
        if (volume->path)
            options->mounts[options->mount_count++] =
                (struct mount_spec){volume->host_dir, NULL, volume->path, volume->read_only};
    }
}

struct sandbox_options sandbox_options_of(const json_t *wanted, const struct profile *profile,
                                          const struct policy *policy, const char *image)
{
    AUTO_JSON json_t *sandbox = with_profile(profile, wanted);
    const json_t *listed = json_member(sandbox, "volumes");
    json_t *env = json_object(), *volumes = json_array(), *network = json_member(sandbox, "network");
    merge_members(env, profile ? json_member(profile->sandbox, "env") : NULL);
    merge_members(env, json_member(wanted, "env"));
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_array_append_new(volumes, canonical_volume(json_array_get(listed, i), policy));
    AUTO_FREE char *workdir = path_normalise(text_of(sandbox, "workdir", DEFAULT_WORKDIR));

    bool has_writable_root = json_is_false(json_member(sandbox, "read_only_rootfs"));
    json_t *fields = alloc_checked(json_object());
    json_object_set_new(fields, "image", json_string(text_of(sandbox, "image", image)));
    json_object_set_new(fields, "workdir", json_string(workdir));
    json_object_set_new(fields, "env", env);
    json_object_set_new(fields, "read_only_rootfs", json_boolean(!has_writable_root));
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

    struct sandbox_options options = {fields,
                                      profile,
                                      text_of(fields, "image", ""),
                                      text_of(fields, "workdir", ""),
                                      env,
                                      .has_writable_root = has_writable_root};
    list_mounts(&options, volumes, policy);
    return options;
}

void sandbox_options_release(struct sandbox_options *options)
{
    json_decref(options->fields);
    free(options->mounts);
    *options = (struct sandbox_options){0};
}

bool sandbox_options_agree(const struct sandbox_options *options, const struct job *job,
                           const struct policy *policy, struct problem *problem)
{
    json_t *sandbox = job_field(job, "sandbox"), *value;
    if (!sandbox)
        return true;
    AUTO_SANDBOX_OPTIONS struct sandbox_options wanted =
        sandbox_options_of(sandbox, options->profile, policy, "");
    const char *name;
    json_object_foreach (sandbox, name, value) {
        const json_t *canonical = strcmp(name, "profile") == 0 ? value : json_object_get(wanted.fields, name);
        if (json_is_null(value) || json_equal(canonical, json_object_get(options->fields, name)))
            continue;
        char field[64];
        snprintf(field, sizeof field, "sandbox.%s", name);
        return problem_set(problem, PROBLEM_SESSION_CONFLICT, field,
                           "%s differs from the one that the session was created with", field);
    }
    return true;
}

char *sandbox_options_host_path(const struct sandbox_options *options, const char *path)
{
    const struct mount_spec *deepest = NULL;
    for (size_t i = 0; i < options->mount_count; i++) {
        const struct mount_spec *mount = &options->mounts[i];
        if (path_beneath(mount->path, path) && (!deepest || strlen(mount->path) >= strlen(deepest->path)))
            deepest = mount;
    }
    return deepest ? alloc_printf("%s%s%s%s", deepest->host_dir, deepest->subpath ? "/" : "",
                                  deepest->subpath ?: "", path_beneath(deepest->path, path))
                   : NULL;
}

static bool is_locked(const struct profile *profile, const char *group, const char *name)
{
    size_t size = strlen(group);
    for (size_t i = 0; i < json_array_size(profile->locked); i++) {
        const char *lock = json_string_value(json_array_get(profile->locked, i));
        if (strncmp(lock, group, size) == 0 && (!lock[size] || strcmp(lock + size + 1, name) == 0))
            return true;
    }
    return false;
}

/* `value` may be NULL. */
static bool refuse(const struct profile *profile, const char *group, const char *name, json_t *value,
                   struct problem *problem)
{
    AUTO_FREE char *field = alloc_printf("%s.%s", group, name);
    problem_add_detail(problem, "profile", json_string(profile->name));
    if (value)
        problem_add_detail(problem, "locked_at", json_incref(value));
    return problem_set(problem, PROBLEM_NOT_ALLOWED, field, "the profile '%s' locks %s; leave it out",
                       profile->name, field);
}

static bool permits_limits(const struct profile *profile, const struct limits *chosen,
                           struct problem *problem)
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (chosen->of[i] == LIMIT_UNSET || chosen->of[i] == profile->limits.of[i] ||
            !is_locked(profile, "limits", limit_name(i)))
            continue;
        AUTO_JSON json_t *limits = limits_to_json(&profile->limits);
        return refuse(profile, "limits", limit_name(i), json_object_get(limits, limit_name(i)), problem);
    }
    return true;
}

/* A lock covers only the profile's own variables, so a job may add others. */
static bool permits_variables(const struct profile *profile, const char *group, const json_t *chosen,
                              struct problem *problem)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_member(profile->sandbox, "env"), name, value) {
        const json_t *other = json_member(chosen, name);
        if (other && !json_is_null(value) && !json_equal(other, value))
            return refuse(profile, group, name, NULL, problem);
    }
    return true;
}

static bool permits_sandbox(const struct profile *profile, json_t *sandbox, const struct policy *policy,
                            const char *image, struct problem *problem)
{
    AUTO_SANDBOX_OPTIONS struct sandbox_options own = sandbox_options_of(NULL, profile, policy, image);
    AUTO_SANDBOX_OPTIONS struct sandbox_options wanted = sandbox_options_of(sandbox, profile, policy, image);
    const char *name;
    json_t *value;
    json_object_foreach (own.fields, name, value)
        if (value != own.env && is_locked(profile, "sandbox", name) &&
            !json_equal(value, json_object_get(wanted.fields, name)))
            return refuse(profile, "sandbox", name, value, problem);
    return true;
}

bool profile_permits(const struct profile *profile, const struct job *job, const struct policy *policy,
                     const char *image, struct problem *problem)
{
    if (!profile || !profile->locked)
        return true;
    json_t *sandbox = job_field(job, "sandbox");
    if (!permits_limits(profile, &job->limits, problem) ||
        (sandbox && !permits_sandbox(profile, sandbox, policy, image, problem)))
        return false;
    return !is_locked(profile, "sandbox", "env") ||
           (permits_variables(profile, "sandbox.env", json_member(sandbox, "env"), problem) &&
            permits_variables(profile, "env", job_field(job, "env"), problem));
}
