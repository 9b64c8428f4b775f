/* Builds a job. A `field` is a dotted path, whose objects are made as needed. */
#pragma once

#include "common/json/text.h"

/* Returns a JSON string, or NULL if the bytes are not UTF-8, since a repair would change them. */
json_t *job_text(struct slice bytes, struct error *error);

/* These take ownership of `value`, and return 0. */
int job_set(json_t *job, const char *field, json_t *value);
int job_set_entry(json_t *job, const char *field, const char *key, json_t *value);
int job_append(json_t *job, const char *field, json_t *value);

int job_set_session(json_t *job, struct slice name, struct error *error);

/* Sets `name` to the bytes if they are text, and else `name`_base64. */
void job_set_bytes(json_t *object, const char *name, struct slice bytes);

/* Sets a member in the text of an object, and leaves the other bytes alone, even invalid ones. */
void job_splice(struct buffer *text, const char *name, struct slice value_json);
