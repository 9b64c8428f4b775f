/*
 * A state machine over bytes. A value ends where its brackets close. A first line that leaves them open may
 * be wrapped or cut short, so the splitter reads on. If the brackets then never close, that line becomes a
 * piece by itself, and the lines after it are read again.
 */
#include "client/cli/batch/splitter.h"

#include "common/base/utf8.h"

enum {
    MAX_UNSURE_DEPTH = 64, /* the bits of `array_levels`; it also bounds how often a byte is read again */
};

enum byte_action {
    SKIP,       /* the byte belongs to no piece */
    KEEP,       /* the byte belongs to this piece */
    END_AFTER,  /* the byte is the piece's last */
    END_BEFORE, /* the piece ended before the byte, which is read again */
};

void splitter_release(struct splitter *splitter)
{
    buffer_release(&splitter->piece.text);
    buffer_release(&splitter->reread);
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

/* Takes `c` at the start of a line, and returns false if the open value cannot go on with it. */
static bool continue_value(struct splitter *splitter, char c)
{
    if (c == '{' && !expects_value(splitter))
        return false;
    bool is_sure = c == '"' ? is_one_of(splitter->last, "{[,:") : is_one_of(c, "}],");
    if (!TAKE_AND_LEAVE(splitter->is_multiline, true) && !is_sure) {
        splitter->unsure_from = splitter->piece.text.size;
        splitter->unsure_lines_ended = splitter->lines_ended;
    }
    return true;
}

static enum byte_action in_string(struct splitter *splitter, char c)
{
    if (is_line_end(c) && !splitter->is_multiline)
        return END_BEFORE;
    /* No JSON string spans lines, so a missing quote does not hide the brackets of the next line. */
    splitter->in_string = !is_line_end(c) && (splitter->escaped || c != '"');
    splitter->escaped = !splitter->escaped && c == '\\';
    return KEEP;
}

static enum byte_action in_value(struct splitter *splitter, char c)
{
    if (splitter->in_string)
        return in_string(splitter, c);
    if (splitter->depth == 0 && (is_line_end(c) || is_one_of(c, ",]")))
        return END_BEFORE; /* an element of the array that is no object */
    if (is_space(c))
        return KEEP;
    if (splitter->depth > 0 && !splitter->line_has_text && !continue_value(splitter, c))
        return END_BEFORE;
    if (splitter->unsure_from && c == (splitter->array_levels & 1 ? '}' : ']'))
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
        splitter->unsure_from = 0;
        if (splitter->in_array)
            return END_AFTER;
        splitter->state = SPLITTER_CLOSED;
    }
    return KEEP;
}

static enum byte_action between_pieces(struct splitter *splitter, char c)
{
    /* 0x1A is DOS's end-of-file mark, and 0x1E is the record separator of RFC 7464. */
    if (is_space(c) || is_one_of(c, "\x1A\x1E") ||
        (c == ',' && (splitter->in_array || splitter->line_has_text)))
        return SKIP;
    if (c == ']' && splitter->in_array) {
        splitter->in_array = false;
        return SKIP;
    }

    buffer_resize(&splitter->piece.text, 0);
    splitter->piece.line = splitter->lines_ended + 1;
    splitter->depth = splitter->array_levels = 0;
    splitter->in_string = splitter->escaped = splitter->is_multiline = false;
    if (c != '{' && !splitter->in_array) {
        splitter->state = c == '[' && !splitter->had_bare_object ? SPLITTER_BRACKET : SPLITTER_BAD_LINE;
        return KEEP;
    }
    splitter->state = SPLITTER_VALUE;
    return in_value(splitter, c);
}

/* A first line such as "[1,2]" is one bad line, and not an array of two jobs. */
static enum byte_action after_bracket(struct splitter *splitter, char c)
{
    if (c == ' ' || c == '\t')
        return KEEP;
    splitter->in_array = is_line_end(c) || is_one_of(c, "{]");
    splitter->state = splitter->in_array ? SPLITTER_BETWEEN : SPLITTER_BAD_LINE;
    return splitter->in_array ? between_pieces(splitter, c) : KEEP;
}

/* Text after the closing brace makes the whole line bad, so that the line gets only one result. */
static enum byte_action after_value(struct splitter *splitter, char c)
{
    if (is_line_end(c) || is_one_of(c, "{,\x1A"))
        return END_BEFORE;
    if (!is_space(c))
        splitter->state = SPLITTER_BAD_LINE;
    return KEEP;
}

static enum byte_action in_bad_line(struct splitter *splitter, char c)
{
    /* Each of several concatenated files may start with a byte-order mark. */
    if (slice_is(buffer_slice(&splitter->piece.text), UTF8_BYTE_ORDER_MARK)) {
        splitter->state = SPLITTER_BETWEEN;
        return between_pieces(splitter, c);
    }
    return is_line_end(c) ? END_BEFORE : KEEP;
}

static enum byte_action (*const handlers[])(struct splitter *, char) = {
    [SPLITTER_BETWEEN] = between_pieces, [SPLITTER_BRACKET] = after_bracket, [SPLITTER_VALUE] = in_value,
    [SPLITTER_CLOSED] = after_value,     [SPLITTER_BAD_LINE] = in_bad_line,
};

static void track_position(struct splitter *splitter, char c)
{
    splitter->lines_ended += c == '\r' || (c == '\n' && !splitter->after_return);
    splitter->line_has_text = !is_line_end(c) && (splitter->line_has_text || !is_space(c));
    splitter->after_return = c == '\r';
}

/* Cuts the piece down to its first line, and puts the other lines before those that wait to be read again. */
static void take_back_lines(struct splitter *splitter)
{
    struct buffer *text = &splitter->piece.text;
    struct buffer lines = {0};
    buffer_append(&lines, text->data + splitter->unsure_from, text->size - splitter->unsure_from);
    buffer_append(&lines, splitter->unread.data, splitter->unread.size);
    buffer_release(&splitter->reread);
    splitter->reread = lines;
    splitter->unread = buffer_slice(&lines);
    text->failed |= lines.failed;
    buffer_resize(text, TAKE_AND_LEAVE(splitter->unsure_from, 0));
    splitter->lines_ended = splitter->unsure_lines_ended;
    splitter->line_has_text = false;
}

static const struct piece *end_piece(struct splitter *splitter)
{
    struct buffer *text = &splitter->piece.text;
    if (splitter->unsure_from)
        take_back_lines(splitter);
    /* A piece that was truncated must stay too large. */
    while (text->size > 0 && text->size <= splitter->max_size && is_space(text->data[text->size - 1]))
        buffer_resize(text, text->size - 1);
    splitter->state = SPLITTER_BETWEEN;
    splitter->had_bare_object |= !splitter->in_array && buffer_slice(text).data[0] == '{';
    return &splitter->piece;
}

static const struct piece *split(struct splitter *splitter, struct slice *input)
{
    while (input->size > 0) {
        char c = input->data[0];
        enum byte_action action = handlers[splitter->state](splitter, c);
        bool has_room = splitter->piece.text.size <= splitter->max_size;
        if (action == END_BEFORE ||
            (splitter->unsure_from && (!has_room || splitter->depth > MAX_UNSURE_DEPTH)))
            return end_piece(splitter);

        if (action != SKIP && has_room)
            buffer_append(&splitter->piece.text, &c, 1);
        track_position(splitter, c);
        *input = slice_skip(*input, 1);
        if (action == END_AFTER)
            return end_piece(splitter);
    }
    return NULL;
}

const struct piece *splitter_feed(struct splitter *splitter, struct slice *input)
{
    const struct piece *piece = split(splitter, &splitter->unread);
    return piece ? piece : split(splitter, input);
}

const struct piece *splitter_finish(struct splitter *splitter)
{
    const struct piece *piece = split(splitter, &splitter->unread);
    if (piece || splitter->unsure_from)
        return piece ? piece : end_piece(splitter);
    bool in_array = TAKE_AND_LEAVE(splitter->in_array, false);
    if (splitter->state != SPLITTER_BETWEEN) {
        piece = end_piece(splitter);
        return slice_is(buffer_slice(&piece->text), UTF8_BYTE_ORDER_MARK) ? NULL : piece;
    }
    if (!in_array)
        return NULL;
    buffer_resize(&splitter->piece.text, 0);
    splitter->piece.line = splitter->lines_ended + splitter->line_has_text;
    splitter->piece.fault = "the array of jobs has no closing \"]\": was the input cut short?";
    return &splitter->piece;
}
