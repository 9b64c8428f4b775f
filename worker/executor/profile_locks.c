#include "worker/executor/profile_locks.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"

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

/* A job may add variables: the lock is on the profile's own. */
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
    AUTO_ENVIRONMENT struct environment own = environment_of(NULL, profile, policy, image);
    AUTO_ENVIRONMENT struct environment wanted = environment_of(sandbox, profile, policy, image);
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
