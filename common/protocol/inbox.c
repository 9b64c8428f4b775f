#include "common/protocol/inbox.h"

#include <ctype.h>
#include <stdio.h>

enum {
    MAX_DIGITS = 4,
};

static bool skip_text(struct slice *rest, const char *text)
{
    bool is_there = slice_starts_with(*rest, text);
    if (is_there)
        *rest = slice_skip(*rest, strlen(text));
    return is_there;
}

/* Moves `rest` past the prefix, unless the result is false. */
static bool parse(struct slice *rest, struct inbox *inbox)
{
    struct slice text = *rest;
    if (!skip_text(&text, "inbox="))
        return false;
    int32_t partition = 0;
    size_t digits = 0;
    for (; digits < text.size && digits < MAX_DIGITS && isdigit((unsigned char)text.data[digits]); digits++)
        partition = 10 * partition + (text.data[digits] - '0');
    text = slice_skip(text, digits);
    bool takes_events = skip_text(&text, "+events");
    if (digits == 0 || partition >= MAX_INBOXES || !skip_text(&text, ";"))
        return false;
    *inbox = (struct inbox){partition, takes_events};
    *rest = text;
    return true;
}

struct inbox inbox_in(struct slice correlation)
{
    struct inbox inbox = {.partition = NO_INBOX};
    parse(&correlation, &inbox);
    return inbox;
}

struct slice inbox_skip_prefix(struct slice correlation)
{
    parse(&correlation, &(struct inbox){0});
    return correlation;
}

void inbox_format_prefix(struct inbox inbox, char prefix[INBOX_PREFIX_SIZE])
{
    prefix[0] = '\0';
    if (inbox.partition >= 0 && inbox.partition < MAX_INBOXES)
        snprintf(prefix, INBOX_PREFIX_SIZE, "inbox=%d%s;", (int)inbox.partition,
                 inbox.takes_events ? "+events" : "");
}
