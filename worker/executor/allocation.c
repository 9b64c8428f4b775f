#include "worker/executor/allocation.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "worker/services/network/proxy.h"

static bool is_networked(const json_t *network)
{
    return !slice_is(json_slice(network), "none");
}

static bool check_image(const struct allocation *allocation, const struct job *job, struct problem *problem)
{
    const struct executor *executor = allocation->executor;
    const struct profile *profile = allocation->options.profile;
    const char *image = json_member_string(job_field(job, "sandbox"), "image");
    if (!image || policy_allows_image(&executor->policy, image) ||
        strcmp(image, runtime_default_image(executor->services.runtime)) == 0 ||
        (profile && slice_is(json_slice(json_member(profile->sandbox, "image")), image)))
        return true;
    return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.image",
                       "the operator does not allow the image %s", image);
}

static bool is_path_taken(const struct policy *policy, const json_t *volumes, size_t index)
{
    const json_t *path = json_member(json_array_get(volumes, index), "path");
    for (size_t i = 0; i < index; i++)
        if (json_equal(json_member(json_array_get(volumes, i), "path"), path))
            return true;
    for (size_t i = 0; i < policy->volume_count; i++)
        if (policy->volumes[i].path && strcmp(policy->volumes[i].path, json_string_value(path)) == 0)
            return true;
    return false;
}

static bool check_volume(const struct policy *policy, const json_t *volumes, size_t index,
                         struct problem *problem)
{
    const json_t *wanted = json_array_get(volumes, index);
    const char *name = json_member_string(wanted, "name");
    const struct volume *volume = policy_find_volume(policy, name);
    bool wants_writing = json_is_false(json_member(wanted, "read_only"));
    const char *part = !volume ? "name" : volume->read_only && wants_writing ? "read_only" : "path";
    char at[48];
    snprintf(at, sizeof at, "sandbox.volumes.%zu.%s", index, part);

    if (!volume)
        return problem_set(problem, PROBLEM_NOT_ALLOWED, at, "the operator has declared no volume '%s'",
                           name);
    if (volume->read_only && wants_writing)
        return problem_set(problem, PROBLEM_NOT_ALLOWED, at,
                           "the operator has declared volume '%s' read-only", name);
    if (is_path_taken(policy, volumes, index) || slice_is(json_slice(json_member(wanted, "path")), "/"))
        return problem_set(problem, PROBLEM_INVALID_JOB, at, "%s is the root, or the place of another volume",
                           at);
    return true;
}

static bool check_fields(const struct executor *executor, const struct sandbox_options *options,
                         uint64_t *gpus, struct problem *problem)
{
    const json_t *fields = options->fields, *network = json_member(fields, "network");
    const json_t *volumes = json_member(fields, "volumes"), *labels = json_member(fields, "labels");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        if (!check_volume(&executor->policy, volumes, i, problem))
            return false;
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *label = json_string_value(json_array_get(labels, i));
        if (!policy_has_label(&executor->policy, label))
            return problem_set(problem, PROBLEM_NO_CAPACITY, "sandbox.labels", "the worker has no label '%s'",
                               label);
    }
    if (is_networked(network) && !network_permits(executor->services.network, network, problem))
        return false;
    return gpus_resolve(&executor->gpus, json_member(fields, "gpus"), gpus, problem);
}

static bool check_shm(const struct executor *executor, const struct job *job, struct problem *problem)
{
    int64_t ceiling = executor->settings->max_disk_mib;
    if (json_int64(json_member(job_field(job, "sandbox"), "shm_mib"), 0) <= ceiling)
        return true;
    problem_add_detail(problem, "limit", json_integer(ceiling));
    return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, "sandbox.shm_mib",
                       "sandbox.shm_mib is above the operator's ceiling of %lld", (long long)ceiling);
}

const struct limits *allocation_default_limits(const struct allocation *allocation)
{
    const struct profile *profile = allocation->options.profile;
    return profile ? &profile->limits : &allocation->executor->default_limits;
}

struct allocation *allocation_plan(struct executor *executor, const struct job *job,
                                   const struct language *language, struct problem *problem)
{
    const char *image = language ? languages_image_for(executor->services.languages, language) : NULL;
    image = image ? image : runtime_default_image(executor->services.runtime);
    const struct profile *profile;
    if (!profiles_choose(executor->profiles, job, &profile, problem) ||
        !profile_permits(profile, job, &executor->policy, image, problem))
        return NULL;

    struct allocation *allocation = NEW(struct allocation);
    allocation->executor = executor;
    sha256_text(job_tenant(job), allocation->tenant);
    allocation->account = cpu_account_new(executor, job_tenant(job));
    allocation->options = sandbox_options_of(job_field(job, "sandbox"), profile, &executor->policy, image);
    allocation->limits = limits_override(allocation_default_limits(allocation), &job->limits);
    const json_t *network = json_member(allocation->options.fields, "network");
    if (check_image(allocation, job, problem) && check_shm(executor, job, problem) &&
        check_fields(executor, &allocation->options, &allocation->gpus, problem) &&
        (!is_networked(network) || grant_parse(network, &allocation->grant, problem)))
        return allocation;
    allocation_destroy(allocation);
    return NULL;
}

bool allocation_supports_profile(const struct executor *executor, const struct profile *profile,
                                 uint64_t *gpus, struct problem *problem)
{
    AUTO_SANDBOX_OPTIONS struct sandbox_options options =
        sandbox_options_of(NULL, profile, &executor->policy, "");
    return check_fields(executor, &options, gpus, problem);
}

int allocation_open_profiles(struct executor *executor, struct error *error)
{
    const char *path = executor->settings->profiles;
    if (profiles_open(path, &executor->ceilings, &executor->profiles, error) < 0)
        return -error->number;
    for (size_t i = 0; i < executor->profiles->count; i++) {
        const struct profile *profile = &executor->profiles->items[i];
        AUTO_PROBLEM struct problem problem = {0};
        uint64_t gpus;
        if (allocation_supports_profile(executor, profile, &gpus, &problem))
            continue;
        if (strcmp(profile->name, DEFAULT_PROFILE) == 0)
            return error_set(error, EINVAL, "--profiles %s: profile '%s': %s", path, profile->name,
                             problem.message);
        log_warning("this worker does not offer the profile '%s': %s", profile->name, problem.message);
    }
    return 0;
}

bool allocation_lease_gpus(struct allocation *allocation)
{
    struct gpus *gpus = &allocation->executor->gpus;
    allocation->holds_gpus = !(gpus->leased & allocation->gpus);
    if (allocation->holds_gpus)
        gpus->leased |= allocation->gpus;
    return allocation->holds_gpus;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct mount_spec *)a)->path, ((const struct mount_spec *)b)->path);
}

void allocation_open(struct allocation *allocation, const struct allocation_use *use)
{
    struct executor *executor = allocation->executor;
    const struct sandbox_options *options = &allocation->options;
    const char *image = options->image;
    AUTO_STRING_LIST struct string_list gpus = {0};
    gpus_list(&executor->gpus, allocation->gpus, &gpus);

    /* A session may be asked for any language later. */
    const struct mount_spec *cache =
        use->is_stateless && !use->language
            ? NULL
            : languages_cache_mount(executor->services.languages, use->is_stateless ? use->language : NULL,
                                    image);
    size_t mount_count = 0;
    AUTO_FREE struct mount_spec *mounts = alloc_zeroed(1 + options->mount_count, sizeof *mounts);
    if (cache)
        mounts[mount_count++] = *cache;
    for (size_t i = 0; i < options->mount_count; i++)
        mounts[mount_count++] = options->mounts[i];
    qsort(mounts, mount_count, sizeof *mounts, by_path);

    bool has_network = is_networked(json_member(options->fields, "network"));
    struct sandbox_spec spec = {
        .limits = allocation->limits,
        .workdir = options->workdir,
        .image = image,
        .writable_root = options->has_writable_root,
        .shm_mib = json_integer_value(json_member(options->fields, "shm_mib")),
        .mounts = mounts,
        .mount_count = mount_count,
        .gpus = string_list_items(&gpus),
        .is_stateless = use->is_stateless,
        .tenant = allocation->tenant,
        .has_tunnels = has_network || (!use->is_stateless && executor->services.endpoints),
    };
    allocation->sandbox = sandbox_new(executor->services.runtime, &spec, use->lost, use->context);
    sandbox_set_cpu_callback(allocation->sandbox, cpu_account_charge, allocation->account);
    sandbox_set_network(allocation->sandbox, &network_proxy, executor->services.network,
                        has_network ? &allocation->grant : NULL);
}

void allocation_destroy(struct allocation *allocation)
{
    if (!allocation)
        return;
    struct executor *executor = allocation->executor;
    sandbox_destroy(allocation->sandbox);
    if (allocation->holds_gpus && allocation->gpus) {
        executor->gpus.leased &= ~allocation->gpus;
        trigger_soon(executor->room_changed);
    }
    cpu_account_destroy(allocation->account);
    grant_release(&allocation->grant);
    sandbox_options_release(&allocation->options);
    free(allocation);
}
