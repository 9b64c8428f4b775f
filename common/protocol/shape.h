/* The shapes that JSON values must have, as data, and the walk that checks a value against one. */
#pragma once

#include "common/protocol/problem.h"

enum shape_type {
    SHAPE_ANY, /* if it has `members`, they hold for a value that is an object */
    SHAPE_BOOLEAN,
    SHAPE_INTEGER,
    SHAPE_NUMBER,
    SHAPE_TEXT,
    SHAPE_C_TEXT, /* goes to the kernel, so it cannot hold a NUL */
    SHAPE_ARRAY,
    SHAPE_MAP,
    SHAPE_OBJECT,
};

struct shape_member {
    const char *name;
    const struct shape *shape;
    bool required;
};

enum {
    SHAPE_MAX_LISTS = 5,
};

struct shape {
    enum shape_type type;
    double least, most;       /* of the number, the bytes or the items; a `most` of 0 is no bound */
    const struct shape *item; /* of an array or a map */

    /* An object's members, in lists that each end with an empty one, so that shapes can share a list. */
    const struct shape_member *members[SHAPE_MAX_LISTS];

    /* Runs last. Returns the rest of the sentence "FIELD ...", or NULL if the value is valid. */
    const char *(*check)(const json_t *value);
};

/* False, with `invalid_job` for the first fault. A null member is an absent one. */
bool shape_check(const struct shape *shape, const json_t *value, struct problem *problem);

bool shape_is_integer(const json_t *value);
