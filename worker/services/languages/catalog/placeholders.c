#include "worker/services/languages/catalog/placeholders.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"

static const char *const names[PLACEHOLDER_COUNT] = {
    [PLACEHOLDER_SOURCE] = "{source}",
    [PLACEHOLDER_MAIN] = "{main}",
    [PLACEHOLDER_BUILD] = "{build}",
    [PLACEHOLDER_DRIVER] = "{driver}",
    [PLACEHOLDER_CACHE] = "{cache}",
    [PLACEHOLDER_HOME] = "{home}",
    [PLACEHOLDER_CPUS] = "{cpus}",
    [PLACEHOLDER_MEMORY_MIB] = "{memory_mib}",
    [PLACEHOLDER_HEAP_MIB] = "{heap_mib}",
    [PLACEHOLDER_STACK_KIB] = "{stack_kib}",
    [PLACEHOLDER_YOUNG_MIB] = "{young_mib}",
    [PLACEHOLDER_HEAP_WITH_YOUNG_MIB] = "{heap_with_young_mib}",
    [PLACEHOLDER_INITIAL_HEAP_MIB] = "{initial_heap_mib}",
    [PLACEHOLDER_IF_CASES] = "{if_cases}",
    [PLACEHOLDER_UNLESS_CASES] = "{unless_cases}",
};

void template_values_release(struct template_values *values)
{
    for (int i = 0; i < PLACEHOLDER_COUNT; i++)
        free(TAKE_PTR(values->of[i]));
}

/* A word in braces, a doubled brace, or one byte. */
static struct slice next_piece(const char *text)
{
    if (text[0] != '{')
        return (struct slice){text, 1};
    if (text[1] == '{')
        return (struct slice){text, 2};
    size_t letters = strspn(text + 1, "abcdefghijklmnopqrstuvwxyz_");
    return (struct slice){text, letters > 0 && text[1 + letters] == '}' ? letters + 2 : 1};
}

static bool is_word(struct slice piece)
{
    return piece.size > 2;
}

/* PLACEHOLDER_COUNT if it is none. */
static enum placeholder placeholder_of(struct slice piece)
{
    enum placeholder placeholder = 0;
    while (placeholder < PLACEHOLDER_COUNT && !slice_is(piece, names[placeholder]))
        placeholder++;
    return placeholder;
}

struct slice template_find_unknown(const char *text)
{
    for (struct slice piece; *text; text += piece.size) {
        piece = next_piece(text);
        if (is_word(piece) && placeholder_of(piece) == PLACEHOLDER_COUNT)
            return piece;
    }
    return (struct slice){0};
}

bool template_mentions(const char *text, enum placeholder placeholder)
{
    for (struct slice piece; *text; text += piece.size)
        if (placeholder_of(piece = next_piece(text)) == placeholder)
            return true;
    return false;
}

char *template_expand(const char *text, const struct template_values *values)
{
    AUTO_BUFFER struct buffer expanded = {0};
    for (struct slice piece; *text; text += piece.size) {
        piece = next_piece(text);
        enum placeholder placeholder = is_word(piece) ? placeholder_of(piece) : PLACEHOLDER_COUNT;
        if (placeholder == PLACEHOLDER_COUNT)
            buffer_append(&expanded, piece.data, is_word(piece) ? piece.size : 1);
        else if (values->of[placeholder])
            buffer_append_text(&expanded, values->of[placeholder]);
    }
    alloc_require(!expanded.failed);
    return alloc_string(buffer_slice(&expanded).data);
}
