#include "worker/executor/environment.h"

#include "common/base/alloc.h"
#include "common/protocol/json_text.h"

#define DEFAULT_WORKDIR "/workspace"

/* By its text alone: the folder does not exist yet. */
static char *normalise(const char *path)
{
    char *normal = alloc_zeroed(strlen(path) + 2, 1);
    size_t used = 0;
    while (*(path += strspn(path, "/"))) {
        struct slice part = {path, strcspn(path, "/")};
        path += part.size;
        if (slice_is(part, "..")) {
            while (used > 0 && normal[--used] != '/')
                ;
        } else if (!slice_is(part, ".")) {
            normal[used++] = '/';
            memcpy(normal + used, part.data, part.size);
            used += part.size;
        }
    }
    normal[0] = '/';
    normal[used > 0 ? used : 1] = '\0';
    return normal;
}

void variables_merge(json_t *into, const json_t *from)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)from, name, value)
        if (!json_is_null(value))
            json_object_set(into, name, value);
}

struct environment environment_of(const struct job *job)
{
    const json_t *sandbox = job_field(job, "sandbox");
    const char *workdir = json_string_value(json_member(sandbox, "workdir"));
    struct environment environment = {
        .workdir = normalise(workdir ? workdir : DEFAULT_WORKDIR),
        .env = alloc_checked(json_object()),
    };
    variables_merge(environment.env, json_member(sandbox, "env"));
    return environment;
}

void environment_release(struct environment *environment)
{
    free(environment->workdir);
    json_decref(environment->env);
    *environment = (struct environment){0};
}

bool environment_agrees(const struct environment *environment, const struct job *job, struct problem *problem)
{
    const json_t *sandbox = job_field(job, "sandbox");
    if (!sandbox)
        return true;
    CLEANUP(environment_release) struct environment wanted = environment_of(job);
    const char *field = NULL;
    if (json_member(sandbox, "workdir") && strcmp(wanted.workdir, environment->workdir) != 0)
        field = "sandbox.workdir";
    else if (json_member(sandbox, "env") && !json_equal(wanted.env, environment->env))
        field = "sandbox.env";
    return !field || problem_set(problem, PROBLEM_SESSION_CONFLICT, field,
                                 "%s differs from the one that the session was created with", field);
}

json_t *environment_to_json(const struct environment *environment, const char *image)
{
    return json_pack("{ss ss sO}", "image", image, "workdir", environment->workdir, "env", environment->env);
}
