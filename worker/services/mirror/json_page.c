/*
 * A page may have a hundred megabytes, which jansson could only parse whole. So this finds where each member
 * of the page and each entry of its list ends, and holds one of those at a time.
 */
#include "worker/services/mirror/page_rewriter.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"
#include "common/json/text.h"

#include <ctype.h>

enum {
    PAGE_DEPTH = 1,
    LIST_DEPTH = 2,
};

enum json_page_state {
    BEFORE_PAGE,
    IN_NAME,
    IN_KEPT_MEMBER,
    IN_SKIPPED_MEMBER,
    BEFORE_LIST,
    IN_ENTRY,
    AFTER_PAGE,
};

struct json_rewriter {
    struct page_rewriter rewriter;
    const struct package_page *page;
    const struct json_page_schema *schema;

    enum json_page_state state;
    size_t depth;
    bool in_string, is_escaped;
    struct buffer part; /* the name, member or entry so far */
    size_t key_size;    /* of an entry's "KEY", or 0 */

    bool has_list, has_entries;
    struct buffer members; /* they follow the list, so that a document without one gives no output */
};

static char *parse_string(struct slice text)
{
    struct error ignored;
    AUTO_JSON json_t *value = text.data ? json_text_parse(text, &ignored) : NULL;
    return json_is_string(value) ? alloc_string(json_string_value(value)) : NULL;
}

char *json_page_resolve(const struct package_page *page, struct slice link)
{
    AUTO_FREE char *reference = parse_string(link);
    return url_resolve(page->url, reference);
}

static enum json_page_state state_of_member(const struct json_rewriter *json)
{
    AUTO_FREE char *name = parse_string(buffer_slice(&json->part));
    if (name && !json->has_list && strcmp(name, json->schema->list) == 0)
        return BEFORE_LIST;
    for (const char *const *kept = json->schema->other_members; name && *kept; kept++)
        if (strcmp(name, *kept) == 0)
            return IN_KEPT_MEMBER;
    return IN_SKIPPED_MEMBER;
}

static void append_entry(struct json_rewriter *json)
{
    struct slice whole = buffer_slice(&json->part), old_link;
    size_t start = json->key_size > 0 ? json->key_size + strlen(":") : 0;
    AUTO_FREE char *key = start > 0 ? parse_string((struct slice){whole.data, json->key_size}) : NULL;
    AUTO_FREE char *url = json->schema->rewrite(json->page, key, slice_skip(whole, start), &old_link);
    AUTO_JSON json_t *link = url ? json_string(url) : NULL;
    if (!link)
        return;
    struct buffer *output = json->page->output;
    size_t before = (size_t)(old_link.data - whole.data);
    buffer_append_text(output, TAKE_AND_LEAVE(json->has_entries, true) ? "," : "");
    buffer_append(output, whole.data, before);
    json_text_append(output, link);
    buffer_append(output, old_link.data + old_link.size, whole.size - before - old_link.size);
}

static void start_part(struct json_rewriter *json, enum json_page_state state)
{
    json->state = state;
    json->key_size = 0;
    buffer_release(&json->part);
}

static void end_member(struct json_rewriter *json, bool is_last)
{
    if (json->state == IN_KEPT_MEMBER) {
        buffer_append_text(&json->members, ",");
        buffer_append(&json->members, json->part.data, json->part.size);
    }
    start_part(json, is_last ? AFTER_PAGE : IN_NAME);
}

static void end_entry(struct json_rewriter *json, char character)
{
    append_entry(json);
    if (character != ',')
        buffer_append(json->page->output, &character, 1);
    start_part(json, character == ',' ? IN_ENTRY : IN_SKIPPED_MEMBER);
}

static void keep(struct json_rewriter *json, const char *bytes, size_t size)
{
    if (json->state != IN_SKIPPED_MEMBER)
        buffer_append(&json->part, bytes, size);
}

/* Takes a character outside any string. False if it is not allowed there. */
static bool take_character(struct json_rewriter *json, char character)
{
    bool opens = character == '{' || character == '[', closes = character == '}' || character == ']';
    if (json->state == AFTER_PAGE || (json->state == BEFORE_PAGE && character != '{') ||
        (json->state == BEFORE_LIST && !opens))
        return false;

    if (json->state == BEFORE_PAGE) {
        start_part(json, IN_NAME);
    } else if (json->state == BEFORE_LIST) {
        json->has_list = true;
        buffer_printf(json->page->output, "{\"%s\":%c", json->schema->list, character);
        start_part(json, IN_ENTRY);
    } else if (json->depth == PAGE_DEPTH && (closes || character == ',')) {
        end_member(json, closes);
    } else if (json->depth == LIST_DEPTH && json->state == IN_ENTRY && (closes || character == ',')) {
        end_entry(json, character);
    } else {
        if (character == ':' && json->state == IN_NAME)
            json->state = state_of_member(json);
        else if (character == ':' && json->depth == LIST_DEPTH)
            json->key_size = json->part.size;
        json->in_string = character == '"';
        keep(json, &character, 1);
    }
    json->depth = json->depth + opens - closes;
    return true;
}

/* Returns how many of the bytes belong to the string that is open, its closing quote included. */
static size_t take_string(struct json_rewriter *json, struct slice bytes)
{
    size_t size = 0;
    while (json->in_string && size < bytes.size) {
        char next = bytes.data[size++];
        json->in_string = json->is_escaped || next != '"';
        json->is_escaped = !json->is_escaped && next == '\\';
    }
    keep(json, bytes.data, size);
    return size;
}

static bool feed(struct page_rewriter *rewriter, struct slice bytes)
{
    struct json_rewriter *json = (struct json_rewriter *)rewriter;
    for (size_t at = 0; at < bytes.size;) {
        if (json->in_string) {
            at += take_string(json, slice_skip(bytes, at));
            continue;
        }
        char character = bytes.data[at++];
        if (!isspace((unsigned char)character) && !take_character(json, character))
            return false;
    }
    alloc_require(!json->part.failed && !json->members.failed);
    return json->part.size <= PAGE_MAX_ENTRY_BYTES && json->members.size <= PAGE_MAX_ENTRY_BYTES;
}

static bool finish(struct page_rewriter *rewriter)
{
    struct json_rewriter *json = (struct json_rewriter *)rewriter;
    if (json->state != AFTER_PAGE || !json->has_list)
        return false;
    buffer_append(json->page->output, buffer_slice(&json->members).data, json->members.size);
    buffer_append_text(json->page->output, "}");
    return true;
}

static void destroy(struct page_rewriter *rewriter)
{
    struct json_rewriter *json = (struct json_rewriter *)rewriter;
    buffer_release(&json->part);
    buffer_release(&json->members);
    free(json);
}

struct page_rewriter *json_page_rewriter(const struct package_page *page,
                                         const struct json_page_schema *schema)
{
    struct json_rewriter *json = NEW(struct json_rewriter);
    *json = (struct json_rewriter){{schema->content_type, feed, finish, destroy}, page, .schema = schema};
    return &json->rewriter;
}
