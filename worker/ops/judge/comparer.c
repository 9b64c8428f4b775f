/* The output can be seen only once, as it arrives. The expected bytes can be read again at any offset. */
#include "worker/ops/judge/comparer.h"

#include "worker/ops/judge/decimal.h"

#include <sys/param.h>

enum {
    END = -1,
};

static bool is_space(int byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool ends_token(int byte)
{
    return byte == END || is_space(byte);
}

static struct slice wanted_from(struct comparer *comparer, uint64_t offset)
{
    if (offset < comparer->window_at || offset - comparer->window_at >= comparer->window.size) {
        comparer->window = comparer->expected(comparer->context, offset);
        comparer->window_at = offset;
        return comparer->window;
    }
    return slice_skip(comparer->window, offset - comparer->window_at);
}

static int wanted_at(struct comparer *comparer, uint64_t offset)
{
    struct slice wanted = wanted_from(comparer, offset);
    return wanted.size > 0 ? (unsigned char)*wanted.data : END;
}

static void gap_add(struct gap *gap, int byte)
{
    gap->line_breaks += byte == '\n';
    gap->indent = byte == '\n' ? 0 : gap->indent + 1;
}

static struct gap skip_wanted_gap(struct comparer *comparer)
{
    struct gap gap = {0};
    for (int byte; is_space(byte = wanted_at(comparer, comparer->at)); comparer->at++)
        gap_add(&gap, byte);
    return gap;
}

static void add_exact(struct comparer *comparer, struct slice output)
{
    for (size_t done = 0, size; done < output.size && !comparer->differs; done += size) {
        struct slice wanted = wanted_from(comparer, comparer->at);
        size = MIN(wanted.size, output.size - done);
        comparer->differs = size == 0 || memcmp(wanted.data, output.data + done, size) != 0;
        comparer->at += size;
    }
}

/* Only a gap's line breaks and its indent count, and only if some text follows the gap. */
static void add_trimmed_space(struct comparer *comparer, int byte)
{
    struct gap *gap = &comparer->gap, *wanted = &comparer->wanted_gap;
    if (!comparer->in_gap) {
        comparer->in_gap = true;
        comparer->indent_differs = false;
        *gap = (struct gap){0};
        *wanted = skip_wanted_gap(comparer);
    }
    if (byte != '\n' && gap->line_breaks == wanted->line_breaks && gap->indent < wanted->indent)
        comparer->indent_differs |= byte != wanted_at(comparer, comparer->at - wanted->indent + gap->indent);
    gap_add(gap, byte);
}

static void add_trimmed(struct comparer *comparer, int byte)
{
    if (is_space(byte)) {
        add_trimmed_space(comparer, byte);
        return;
    }
    const struct gap *gap = &comparer->gap, *wanted = &comparer->wanted_gap;
    bool gap_differs = comparer->in_gap && (comparer->indent_differs || gap->indent != wanted->indent ||
                                            gap->line_breaks != wanted->line_breaks);
    comparer->in_gap = false;
    comparer->differs = gap_differs || byte != wanted_at(comparer, comparer->at++);
}

static void token_add(struct token *token, int byte)
{
    if (token->size < COMPARER_NUMBER_BYTES)
        token->start[token->size] = (char)byte;
    token->size++;
}

/* Returns NULL if the token is too long for a number, or holds a NUL. */
static const char *token_text(struct token *token)
{
    if (token->size > COMPARER_NUMBER_BYTES)
        return NULL;
    token->start[token->size] = '\0';
    return strlen(token->start) == token->size ? token->start : NULL;
}

static bool is_close_enough(struct comparer *comparer)
{
    struct token wanted;
    wanted.size = 0;
    comparer->at = comparer->wanted_token_at;
    for (int byte;
         wanted.size <= COMPARER_NUMBER_BYTES && !ends_token(byte = wanted_at(comparer, comparer->at));
         comparer->at++)
        token_add(&wanted, byte);
    const char *got = token_text(&comparer->token), *right = token_text(&wanted);
    return got && right && decimal_is_within(got, right, comparer->tolerance);
}

static void end_token(struct comparer *comparer)
{
    if (comparer->token.size == 0)
        return;
    if (comparer->token_differs || !ends_token(wanted_at(comparer, comparer->at)))
        comparer->differs = comparer->mode != COMPARE_FLOAT || !is_close_enough(comparer);
    comparer->token.size = 0;
    comparer->token_differs = false;
}

static void add_to_tokens(struct comparer *comparer, int byte)
{
    if (is_space(byte)) {
        end_token(comparer);
        return;
    }
    if (comparer->token.size == 0) {
        skip_wanted_gap(comparer);
        comparer->wanted_token_at = comparer->at;
    }
    token_add(&comparer->token, byte);
    comparer->token_differs = comparer->token_differs || byte != wanted_at(comparer, comparer->at++);
}

void comparer_add(struct comparer *comparer, struct slice output)
{
    if (comparer->mode == COMPARE_EXACT) {
        add_exact(comparer, output);
        return;
    }
    for (size_t i = 0; i < output.size && !comparer->differs; i++)
        (comparer->mode == COMPARE_TRIM ? add_trimmed : add_to_tokens)(comparer,
                                                                       (unsigned char)output.data[i]);
}

bool comparer_accepts(struct comparer *comparer)
{
    if (!comparer->differs)
        end_token(comparer);
    if (!comparer->differs && comparer->mode != COMPARE_EXACT)
        skip_wanted_gap(comparer);
    return !comparer->differs && wanted_at(comparer, comparer->at) == END;
}
