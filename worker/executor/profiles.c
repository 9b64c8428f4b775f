#include "worker/executor/profiles.h"

#include "common/alloc/alloc.h"
#include "common/alloc/string_list.h"
#include "common/base/name.h"
#include "common/base/nearest.h"
#include "common/base/text_file.h"
#include "common/json/text.h"
#include "common/protocol/validation/job_shapes.h"
#include "worker/services/languages/catalog/entries.h"

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_PROFILES = 256,
    MAX_NAME_BYTES = 64,
    MAX_LOCKS = 64,
};

static void list_lockable(struct string_list *names, const char *group, const struct shape *shape)
{
    string_list_add(names, group);
    for (const struct shape_member *member = shape->members[0]; member->name; member++)
        if (strcmp(member->name, "profile") != 0)
            string_list_take(names, alloc_printf("%s.%s", group, member->name));
}

static const char *check_lock(const json_t *lock)
{
    static char message[160];
    AUTO_STRING_LIST struct string_list names = {0};
    list_lockable(&names, "limits", &limits_shape);
    list_lockable(&names, "sandbox", &sandbox_shape);
    struct nearest nearest = {.typed = json_string_value(lock)};
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], nearest.typed) == 0)
            return NULL;
        nearest_consider(&nearest, names.items[i]);
    }
    snprintf(message, sizeof message, "is '%s', which cannot be locked; the nearest that can is '%s'",
             nearest.typed, nearest.best);
    return message;
}

static const struct shape lock_shape = {SHAPE_C_TEXT, .least = 1, .most = MAX_NAME_BYTES,
                                        .check = check_lock};
static const struct shape locks_shape = {SHAPE_ARRAY, .most = MAX_LOCKS, .item = &lock_shape};
static const struct shape_member entry_members[] = {
    {"limits", &limits_shape, false},
    {"sandbox", &sandbox_shape, false},
    {"locked", &locks_shape, false},
    {0},
};
static const struct shape entry_shape = {SHAPE_OBJECT, .members = {entry_members}};

static int read_entry(const char *name, const json_t *entry, const struct limits *ceilings,
                      struct profile *profile, struct error *error)
{
    size_t size = strspn(name, ALPHANUMERIC "._-");
    if (size == 0 || size > MAX_NAME_BYTES || name[size])
        return error_set(error, EINVAL, "a name has 1 to %d letters, digits and . _ -", MAX_NAME_BYTES);
    if (!json_is_object(entry))
        return error_set(error, EINVAL, "it must be an object, with limits, sandbox and locked");
    AUTO_PROBLEM struct problem problem = {0};
    if (!shape_check(&entry_shape, entry, &problem))
        return error_set(error, EINVAL, "%s", problem.message);
    const json_t *sandbox = json_member(entry, "sandbox");
    if (json_member(sandbox, "profile"))
        return error_set(error, EINVAL, "sandbox.profile is not allowed: one profile cannot name another");
    const struct limits usual = limits_default(ceilings),
                        own = limits_from_json(json_member(entry, "limits"));
    if (!limits_within(&own, ceilings, &problem))
        return error_set(error, EINVAL, "%s", problem.message);
    *profile = (struct profile){name, sandbox, limits_override(&usual, &own), json_member(entry, "locked")};
    return 0;
}

int profiles_parse(struct slice text, const struct limits *ceilings, struct profiles **profiles,
                   struct error *error)
{
    AUTO_JSON json_t *entries = entries_parse(text, "profile", error);
    if (!entries)
        return -error->number;
    if (json_object_size(entries) > MAX_PROFILES)
        return error_set(error, E2BIG, "there can be at most %d profiles", MAX_PROFILES);
    CLEANUP(profiles_close_at)
    struct profiles *made = alloc_zeroed(1, sizeof *made + json_object_size(entries) * sizeof *made->items);
    made->entries = json_incref(entries);
    const char *name;
    json_t *entry;
    json_object_foreach (entries, name, entry)
        if (read_entry(name, entry, ceilings, &made->items[made->count++], error) < 0)
            return error_wrap(error, "profile '%.80s'", name);
    *profiles = TAKE_PTR(made);
    return 0;
}

int profiles_open(const char *path, const struct limits *ceilings, struct profiles **profiles,
                  struct error *error)
{
    if (!path)
        return profiles_parse(slice_of("{}"), ceilings, profiles, error);
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read(&text, path, MAX_FILE_BYTES, error) < 0 ||
        profiles_parse(buffer_slice(&text), ceilings, profiles, error) < 0)
        return error_wrap(error, "--profiles %s", path);
    return 0;
}

void profiles_close(struct profiles *profiles)
{
    if (profiles)
        json_decref(profiles->entries);
    free(profiles);
}

bool profiles_choose(const struct profiles *profiles, const struct job *job, const struct profile **profile,
                     struct problem *problem)
{
    const char *name = json_member_string(job_field(job, "sandbox"), "profile");
    *profile = NULL;
    for (size_t i = 0; !*profile && i < profiles->count; i++)
        if (strcmp(profiles->items[i].name, name ?: DEFAULT_PROFILE) == 0)
            *profile = &profiles->items[i];
    if (*profile || !name)
        return true;
    if (profiles->count == 0)
        return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.profile",
                           "the operator has declared no profile '%.80s', nor any other", name);
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < profiles->count; i++)
        nearest_consider(&nearest, profiles->items[i].name);
    return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.profile",
                       "the operator has declared no profile '%.80s'; the nearest is '%s'", name,
                       nearest.best);
}
