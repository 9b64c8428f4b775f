/* JSON as text: reading what jansson alone would refuse, and keeping parts exactly as they were written. */
#pragma once

#include "common/base/buffer.h"

#include <jansson.h>
#include <stdint.h>

enum {
    JSON_MAX_DEPTH = 256,
};

DEFINE_CLEANUP(json_t *, json_decref)
#define AUTO_JSON CLEANUP(json_decref_at)

/*
 * Parses any JSON value, or returns NULL. A lone surrogate escape reads as U+FFFD, a number out of range as
 * a very large one, and \u0000 is allowed.
 */
json_t *json_text_parse(struct slice text, struct error *error);

/*
 * The text of the member `name` of the object in `text`, or an absent slice. It validates nothing and is safe
 * on any bytes, so it also finds the members that come before the fault in a broken document.
 */
struct slice json_text_member(struct slice text, const char *name);

/* Finds several members in one walk. `names` ends with NULL, and `found` has a place for each of them. */
void json_text_members(struct slice text, const char *const *names, struct slice *found);

/* Takes the next item off the text of an array. The item is absent at the end. */
struct slice json_text_take_item(struct slice *items);

/* The bytes of a string's text; absent for any other value. They may point into `*decoded`, which is set. */
struct slice json_text_string(struct slice text, json_t **decoded);

/* Parses that member. Returns NULL where it is absent or broken. */
json_t *json_text_parse_member(struct slice text, const char *name);

/* Appends valid JSON without its white space or lone surrogates. Numbers stay as they were written. */
void json_text_append_compact(struct buffer *buffer, struct slice text);

/* Appends `value` in its compact form. */
void json_text_append(struct buffer *buffer, const json_t *value);

/* The size of the compact form of `value`. */
size_t json_text_size(const json_t *value);

/* A string of `bytes`, with U+FFFD for what is not UTF-8. */
json_t *json_from_bytes(struct slice bytes);

/* A string of the base64 of `bytes`. */
json_t *json_base64(struct slice bytes);

/* A string in the form of timestamp_format(). */
json_t *timestamp_to_json(int64_t wall_ms);

/* A string's bytes; absent for any other value. */
struct slice json_slice(const json_t *string);

/* A member, or NULL where it is absent or null, or `object` is no object. */
json_t *json_member(const json_t *object, const char *name);

/* The text of a member, or NULL where that is no string. */
const char *json_member_string(const json_t *object, const char *name);

/* A number as an integer, saturating; `otherwise` for any other value. */
int64_t json_int64(const json_t *number, int64_t otherwise);
