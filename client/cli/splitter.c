/*
 * A state machine over bytes. Brackets and strings say where a good value ends. For one that never closes,
 * the layout does: a line whose first character cannot continue the value starts the next piece.
 */
#include "client/cli/splitter.h"

#include "common/base/utf8.h"

enum step {
    SKIP,       /* the byte belongs to no piece */
    KEEP,       /* it belongs to this piece */
    END_AFTER,  /* it is the piece's last */
    END_BEFORE, /* the piece was whole without it, and it is looked at again */
};

void splitter_release(struct splitter *splitter)
{
    buffer_release(&splitter->piece.text);
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || is_line_end(c);
}

static bool expects_value(const struct splitter *splitter)
{
    return is_one_of(splitter->last, ":[") || (splitter->last == ',' && (splitter->array_levels & 1));
}

/* For the first character of a line, inside a value. */
static bool starts_next_piece(const struct splitter *splitter, char c)
{
    bool indented = splitter->column > splitter->start_column;
    if (c == '{')
        return !expects_value(splitter) || (!splitter->spread && !indented);
    bool expects_key = splitter->depth == 1 && splitter->last == '{';
    if (indented || (splitter->spread && !expects_key))
        return false;
    return c == '"' ? !is_one_of(splitter->last, "{[,:") : !is_one_of(c, "}],");
}

static enum step in_string(struct splitter *splitter, char c)
{
    if (is_line_end(c)) {
        if (!splitter->spread)
            return END_BEFORE;
        splitter->state = SPLITTER_BROKEN;
    }
    splitter->in_string = splitter->escaped || c != '"';
    splitter->escaped = !splitter->escaped && c == '\\';
    return KEEP;
}

static enum step in_value(struct splitter *splitter, char c)
{
    if (splitter->in_string)
        return in_string(splitter, c);
    if (is_line_end(c) && splitter->depth == 1 && is_one_of(splitter->last, "{["))
        splitter->spread = true;
    if (splitter->depth == 0 && (is_line_end(c) || is_one_of(c, ",]")))
        return END_BEFORE; /* an element of the array that is no object */
    if (is_space(c))
        return KEEP;
    if (splitter->depth > 0 && !splitter->line_has_text && starts_next_piece(splitter, c))
        return END_BEFORE;

    splitter->last = c;
    splitter->in_string = c == '"';
    if (is_one_of(c, "{[")) {
        splitter->depth++;
        splitter->array_levels = splitter->array_levels << 1 | (c == '[');
    } else if (is_one_of(c, "}]") && splitter->depth > 0) {
        splitter->array_levels >>= 1;
        if (--splitter->depth > 0)
            return KEEP;
        if (splitter->in_array)
            return END_AFTER;
        splitter->state = SPLITTER_CLOSED;
    }
    return KEEP;
}

static enum step between_pieces(struct splitter *splitter, char c)
{
    /* Also DOS's end-of-file mark, and the record separator of RFC 7464. */
    if (is_space(c) || is_one_of(c, "\x1A\x1E") ||
        (c == ',' && (splitter->in_array || splitter->line_has_text)))
        return SKIP;
    if (c == ']' && splitter->in_array) {
        splitter->in_array = false;
        return SKIP;
    }

    buffer_resize(&splitter->piece.text, 0);
    splitter->piece.line = splitter->lines_ended + 1;
    splitter->start_column = splitter->column;
    splitter->depth = splitter->array_levels = 0;
    splitter->in_string = splitter->escaped = splitter->spread = false;
    if (c != '{' && !splitter->in_array) {
        splitter->state = c == '[' && !splitter->had_bare_object ? SPLITTER_BRACKET : SPLITTER_JUNK;
        return KEEP;
    }
    splitter->state = SPLITTER_VALUE;
    return in_value(splitter, c);
}

/* "[1,2]" at the top of a file of JSON lines is a line that is no job, not an array of two. */
static enum step after_bracket(struct splitter *splitter, char c)
{
    if (c == ' ' || c == '\t')
        return KEEP;
    splitter->in_array = is_line_end(c) || is_one_of(c, "{]");
    splitter->state = splitter->in_array ? SPLITTER_BETWEEN : SPLITTER_JUNK;
    return splitter->in_array ? between_pieces(splitter, c) : KEEP;
}

/* Text after the brace spoils the line, so that the line gets one result and not two. */
static enum step after_value(struct splitter *splitter, char c)
{
    if (is_line_end(c) || is_one_of(c, "{,\x1A"))
        return END_BEFORE;
    if (!is_space(c))
        splitter->state = SPLITTER_JUNK;
    return KEEP;
}

static enum step in_junk(struct splitter *splitter, char c)
{
    /* Files that were joined have a byte-order mark each. */
    if (slice_is(buffer_slice(&splitter->piece.text), UTF8_BYTE_ORDER_MARK)) {
        splitter->state = SPLITTER_BETWEEN;
        splitter->column = 0;
        return between_pieces(splitter, c);
    }
    return is_line_end(c) ? END_BEFORE : KEEP;
}

static enum step in_broken_value(struct splitter *splitter, char c)
{
    if (splitter->line_has_text || splitter->column > splitter->start_column)
        return KEEP;
    return c == '}' ? END_AFTER : c == '{' ? END_BEFORE : KEEP;
}

static enum step (*const steps[])(struct splitter *, char) = {
    [SPLITTER_BETWEEN] = between_pieces, [SPLITTER_BRACKET] = after_bracket,
    [SPLITTER_VALUE] = in_value,         [SPLITTER_CLOSED] = after_value,
    [SPLITTER_JUNK] = in_junk,           [SPLITTER_BROKEN] = in_broken_value,
};

static void track_position(struct splitter *splitter, char c)
{
    if (is_line_end(c)) {
        splitter->lines_ended += !(c == '\n' && splitter->after_return);
        splitter->column = 0;
        splitter->line_has_text = false;
    } else {
        splitter->column++;
        splitter->line_has_text |= !is_space(c);
    }
    splitter->after_return = c == '\r';
}

static const struct piece *end_piece(struct splitter *splitter)
{
    struct buffer *text = &splitter->piece.text;
    /* One that was cut must stay too large. */
    while (text->size > 0 && text->size <= splitter->max_size && is_space(text->data[text->size - 1]))
        buffer_resize(text, text->size - 1);
    splitter->state = SPLITTER_BETWEEN;
    splitter->had_bare_object |= !splitter->in_array && buffer_slice(text).data[0] == '{';
    return &splitter->piece;
}

const struct piece *splitter_feed(struct splitter *splitter, struct slice *input)
{
    while (input->size > 0) {
        char c = input->data[0];
        enum step step = steps[splitter->state](splitter, c);
        if (step == END_BEFORE)
            return end_piece(splitter);

        if (step != SKIP && splitter->piece.text.size <= splitter->max_size)
            buffer_append(&splitter->piece.text, &c, 1);
        track_position(splitter, c);
        *input = (struct slice){input->data + 1, input->size - 1};
        if (step == END_AFTER)
            return end_piece(splitter);
    }
    return NULL;
}

const struct piece *splitter_finish(struct splitter *splitter)
{
    bool in_array = TAKE_AND_LEAVE(splitter->in_array, false);
    if (splitter->state != SPLITTER_BETWEEN) {
        const struct piece *piece = end_piece(splitter);
        return slice_is(buffer_slice(&piece->text), UTF8_BYTE_ORDER_MARK) ? NULL : piece;
    }
    if (!in_array)
        return NULL;
    buffer_resize(&splitter->piece.text, 0);
    splitter->piece.line = splitter->lines_ended + (splitter->column > 0);
    splitter->piece.fault = "the array of jobs has no closing \"]\": was the input cut short?";
    return &splitter->piece;
}
