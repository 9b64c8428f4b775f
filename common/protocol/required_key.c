#include "common/protocol/required_key.h"

#include "common/base/utf8.h"

enum {
    MAX_KEY_BYTES = 256,
};

int required_key_check_setting(const struct setting_list *keys, struct error *error)
{
    for (size_t i = 0; i < keys->count; i++) {
        const char *item = keys->items[i], *equals = strchr(item, '=');
        if (!equals || equals == item || !equals[1] || strlen(equals + 1) > MAX_KEY_BYTES ||
            !utf8_is_valid(slice_of(item)))
            return error_set(error, EINVAL,
                             "--required-reuse-key: '%.80s' is not TENANT=KEY, with a key of 1 to %d bytes",
                             item, MAX_KEY_BYTES);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strncmp(keys->items[earlier], item, (size_t)(equals - item) + 1) == 0)
                return error_set(error, EINVAL, "--required-reuse-key: tenant %.*s is named twice",
                                 (int)(equals - item), item);
    }
    return 0;
}

const char *required_key_of(const struct setting_list *keys, const struct job *job)
{
    for (size_t i = 0; i < keys->count; i++) {
        struct slice tenant = {keys->items[i], strcspn(keys->items[i], "=")};
        if (slice_equal(tenant, job_tenant(job)))
            return tenant.data + tenant.size + 1;
    }
    return NULL;
}

bool required_key_allows(const struct setting_list *keys, const struct job *job, struct problem *problem)
{
    /* A session that was made before the setting applied can still be ended. */
    const char *key = required_key_of(keys, job);
    if (!key || job_has_trait(job, OP_ASKS_CLUSTER | OP_NO_SANDBOX | OP_ENDS_SESSION))
        return true;
    char session[DERIVED_NAME_SIZE];
    session_of_reuse_key(slice_of(key), session);
    if (slice_is(job->session, session))
        return true;
    problem_set(problem, PROBLEM_NOT_ALLOWED, job_field(job, "reuse_key") ? "reuse_key" : "session",
                "the operator confines this tenant to the session that session.create gives for the "
                "reuse_key '%s'",
                key);
    problem_add_detail(problem, "required_reuse_key", json_string(key));
    return false;
}
