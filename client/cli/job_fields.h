/* Building a job. A `field` is a dotted path, whose objects are made as needed. */
#pragma once

#include "common/json/text.h"

/* A JSON string, or NULL for bytes that are not UTF-8: repairing them would change what the user meant. */
json_t *job_text(struct slice bytes, struct error *error);

/* Each takes `value`, and returns 0. */
int job_set(json_t *job, const char *field, json_t *value);
int job_set_entry(json_t *job, const char *field, const char *key, json_t *value);
int job_append(json_t *job, const char *field, json_t *value);

int job_set_session(json_t *job, struct slice name, struct error *error);

/* Sets `name` to the bytes if they are text, and else `name`_base64. */
void job_set_bytes(json_t *object, const char *name, struct slice bytes);

/* Sets a member in the text of an object, and leaves the rest of the text as it is, broken or not. */
void job_splice(struct buffer *text, const char *name, struct slice value_json);
