/* The shapes of the fields that several operations share, and macros for writing shapes. */
#pragma once

#include "common/json/text.h"
#include "common/protocol/validation/job_shapes.h"

#define SHAPE(kind, ...) (&(const struct shape){.type = (kind), __VA_ARGS__})
#define MEMBERS(...) ((const struct shape_member[]){__VA_ARGS__, {0}})
#define OPTIONAL(name, shape) \
    {                         \
        name, shape, false    \
    }
#define REQUIRED(name, shape) \
    {                         \
        name, shape, true     \
    }

/* The shape of a job that needs a `session`. The arguments are further lists of members. */
#define SESSION_JOB(...)                                                       \
    {                                                                          \
        SHAPE_OBJECT, .members = { job_members, session_members, __VA_ARGS__ } \
    }

enum {
    MAX_LABEL_BYTES = 256,
    MAX_PATH_BYTES = 4095,       /* PATH_MAX, less its NUL */
    MAX_ARGUMENT_BYTES = 131071, /* the kernel's MAX_ARG_STRLEN, less its NUL */
    MAX_FILES = 4096,
};

extern const struct shape any_shape, boolean_shape, positive_shape, count_shape, text_shape, base64_shape;
extern const struct shape path_shape, mode_shape, argument_shape, language_shape, blob_shape;
extern const struct shape variables_shape, variable_shape, files_shape, arguments_shape;

extern const struct shape_member job_members[];     /* those of every operation */
extern const struct shape_member session_members[]; /* makes `session` required */
extern const struct shape_member content_members[], file_members[], command_members[];
extern const struct shape_member input_members[], cases_members[];

static inline bool shape_has(const json_t *object, const char *name)
{
    return json_member(object, name) != NULL;
}

const char *shape_check_variable_names(const json_t *variables);
const char *shape_check_sha256(const json_t *value);
const char *shape_check_content(const json_t *file);
const char *shape_check_command(const json_t *job);
const char *shape_check_input(const json_t *object);
const char *shape_check_cases(const json_t *job);
