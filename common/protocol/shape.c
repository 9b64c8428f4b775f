#include "common/protocol/shape.h"

#include "common/base/nearest.h"
#include "common/json/text.h"

#include <math.h>

/* Where a value is. The text is put together only for a fault. */
struct path {
    const struct path *parent;
    const char *name; /* NULL for an array's item */
    size_t index;
};

static bool check_value(const struct shape *shape, const json_t *value, const struct path *path,
                        struct problem *problem);

static size_t format_path(const struct path *path, char *text, size_t size)
{
    if (!path) {
        text[0] = '\0';
        return 0;
    }
    size_t used = format_path(path->parent, text, size);
    if (path->name)
        snprintf(text + used, size - used, "%s%s", used ? "." : "", path->name);
    else
        snprintf(text + used, size - used, ".%zu", path->index);
    return strlen(text);
}

PRINTF_LIKE(3, 4) static bool fault(struct problem *problem, const struct path *path, const char *format, ...)
{
    char field[sizeof problem->field], rest[256];
    format_path(path, field, sizeof field);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    return problem_set(problem, PROBLEM_INVALID_JOB, field, "%s %s", path ? field : "the job", rest);
}

bool shape_is_integer(const json_t *value)
{
    return json_is_integer(value) ||
           (json_is_real(value) && floor(json_real_value(value)) == json_real_value(value));
}

/* What the value should have been, or NULL if it is that. */
static const char *wanted_type(enum shape_type type, const json_t *value)
{
    switch (type) {
    case SHAPE_BOOLEAN:
        return json_is_boolean(value) ? NULL : "true or false";
    case SHAPE_INTEGER:
        return shape_is_integer(value) ? NULL : "an integer";
    case SHAPE_NUMBER:
        return json_is_number(value) ? NULL : "a number";
    case SHAPE_TEXT:
    case SHAPE_C_TEXT:
        return json_is_string(value) ? NULL : "a string";
    case SHAPE_ARRAY:
        return json_is_array(value) ? NULL : "an array";
    case SHAPE_MAP:
    case SHAPE_OBJECT:
        return json_is_object(value) ? NULL : "an object";
    default:
        return NULL;
    }
}

/* `unit` is NULL where the amount is the value itself. */
static bool check_amount(const struct shape *shape, double amount, const char *unit, const struct path *path,
                         struct problem *problem)
{
    if (amount < shape->least && unit)
        return fault(problem, path, "must not be empty");
    if (amount < shape->least)
        return fault(problem, path, "must be at least %.15g", shape->least);
    if (shape->most > 0 && amount > shape->most && unit)
        return fault(problem, path, "has %.15g %s; the most is %.15g", amount, unit, shape->most);
    if (shape->most > 0 && amount > shape->most)
        return fault(problem, path, "must be at most %.15g", shape->most);
    return true;
}

static bool check_array(const struct shape *shape, const json_t *array, const struct path *path,
                        struct problem *problem)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!check_value(shape->item, json_array_get(array, i), &(struct path){path, NULL, i}, problem))
            return false;
    return true;
}

static const struct shape *find_member(const struct shape *shape, const char *name, struct nearest *nearest)
{
    for (size_t list = 0; list < SHAPE_MAX_LISTS && shape->members[list]; list++) {
        for (const struct shape_member *member = shape->members[list]; member->name; member++) {
            if (strcmp(member->name, name) == 0)
                return member->shape;
            if (nearest)
                nearest_consider(nearest, member->name);
        }
    }
    return NULL;
}

static bool check_members(const struct shape *shape, const json_t *object, const struct path *path,
                          struct problem *problem)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        if (json_is_null(value))
            continue;
        struct path here = {path, name, 0};
        const struct shape *wanted = shape->type == SHAPE_MAP ? shape->item : find_member(shape, name, NULL);
        if (!wanted) {
            struct nearest nearest = {.typed = name};
            find_member(shape, name, &nearest);
            return fault(problem, &here, "is not a known field here; the nearest is '%s'", nearest.best);
        }
        if (!check_value(wanted, value, &here, problem))
            return false;
    }
    return true;
}

static bool check_required(const struct shape *shape, const json_t *object, const struct path *path,
                           struct problem *problem)
{
    for (size_t list = 0; list < SHAPE_MAX_LISTS && shape->members[list]; list++)
        for (const struct shape_member *member = shape->members[list]; member->name; member++)
            if (member->required && !json_member(object, member->name))
                return fault(problem, &(struct path){path, member->name, 0}, "is required");
    return true;
}

static bool check_contents(const struct shape *shape, const json_t *value, const struct path *path,
                           struct problem *problem)
{
    switch (shape->type) {
    case SHAPE_INTEGER:
    case SHAPE_NUMBER:
        return check_amount(shape, json_number_value(value), NULL, path, problem);
    case SHAPE_TEXT:
    case SHAPE_C_TEXT:
        if (shape->type == SHAPE_C_TEXT && slice_has_nul(json_slice(value)))
            return fault(problem, path, "must not hold a NUL character");
        return check_amount(shape, (double)json_string_length(value), "bytes", path, problem);
    case SHAPE_ARRAY:
        return check_amount(shape, (double)json_array_size(value), "items", path, problem) &&
               check_array(shape, value, path, problem);
    case SHAPE_MAP:
        return check_amount(shape, (double)json_object_size(value), "entries", path, problem) &&
               check_members(shape, value, path, problem);
    case SHAPE_OBJECT:
        return check_members(shape, value, path, problem) && check_required(shape, value, path, problem);
    case SHAPE_ANY:
        return !shape->members[0] || check_members(shape, value, path, problem);
    default:
        return true;
    }
}

static bool check_value(const struct shape *shape, const json_t *value, const struct path *path,
                        struct problem *problem)
{
    const char *wanted = wanted_type(shape->type, value);
    if (wanted)
        return fault(problem, path, "must be %s", wanted);
    if (!check_contents(shape, value, path, problem))
        return false;
    const char *wrong = shape->check ? shape->check(value) : NULL;
    return wrong ? fault(problem, path, "%s", wrong) : true;
}

bool shape_check(const struct shape *shape, const json_t *value, struct problem *problem)
{
    return check_value(shape, value, NULL, problem);
}
