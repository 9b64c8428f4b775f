/*
 * Not a parser: one pass over the tokens, which follows the nesting of braces and notes which of them open
 * the body of a named type. Of the types that declare `void main(`, the likeliest is the one to start.
 */
#include "worker/services/languages/catalog/java_names.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"

#include <ctype.h>

#define FALLBACK_NAME "Main"

enum {
    MAX_NAME_BYTES = 240, /* so that NAME.class is a file name */
    MAX_PACKAGE_BYTES = 2048,
    MAX_TYPE_DEPTH = 8,
};

/* Reasons to start a type. Each outweighs all those before it. */
enum java_rank {
    RANK_EXISTS = 1 << 0,
    RANK_CALLED_MAIN = 1 << 1,
    RANK_PUBLIC = 1 << 2,
    RANK_TOP_LEVEL = 1 << 3,
    RANK_HAS_MAIN = 1 << 4,
    RANK_HAS_USUAL_MAIN = 1 << 5, /* static, and takes strings */
};

struct java_type {
    struct slice name;
    bool is_public;
};

struct java_scan {
    struct slice rest;
    size_t braces, parentheses;
    struct java_type open[MAX_TYPE_DEPTH]; /* those whose bodies are the outermost open braces */
    size_t open_count;
    struct java_type declared; /* its body has not begun */
    bool is_public, is_static;

    struct buffer package;
    struct slice public_name;
    bool has_bare_main; /* outside any class, which Java 25 allows */
    struct buffer best;
    unsigned best_rank;
};

static struct slice take(struct slice *text, size_t size)
{
    struct slice taken = {text->data, size < text->size ? size : text->size};
    *text = slice_skip(*text, taken.size);
    return taken;
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (unsigned char)byte >= 0x80;
}

static bool is_name(struct slice token)
{
    return token.size > 0 && token.size <= MAX_NAME_BYTES && is_name_byte(token.data[0]);
}

static bool skip_comment_or_literal(struct slice *text)
{
    static const struct {
        const char *start, *end;
        bool has_escapes;
    } kinds[] = {
        {"/*", "*/", false}, {"\"\"\"", "\"\"\"", true}, {"\"", "\"", true},
        {"'", "'", true},    {"//", "\n", false},
    };
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        if (!slice_starts_with(*text, kinds[i].start))
            continue;
        take(text, strlen(kinds[i].start));
        while (text->size > 0 && !slice_starts_with(*text, kinds[i].end))
            take(text, kinds[i].has_escapes && text->data[0] == '\\' ? 2 : 1);
        take(text, strlen(kinds[i].end));
        return true;
    }
    return false;
}

/* A word or one other byte; empty at the end. */
static struct slice next_token(struct slice *text)
{
    while (text->size > 0) {
        if (isspace((unsigned char)text->data[0]))
            take(text, 1);
        else if (!skip_comment_or_literal(text))
            break;
    }
    size_t size = 0;
    while (size < text->size && is_name_byte(text->data[size]))
        size++;
    return take(text, size > 0 ? size : 1);
}

static void read_package(struct java_scan *scan)
{
    struct slice ahead = scan->rest;
    for (struct slice part; is_name(part = next_token(&ahead)) && scan->package.size < MAX_PACKAGE_BYTES;) {
        buffer_append(&scan->package, part.data, part.size);
        buffer_append_text(&scan->package, ".");
        if (!slice_is(next_token(&ahead), "."))
            break;
    }
}

/* Offers the innermost open type as the one to start. */
static void offer(struct java_scan *scan, unsigned rank)
{
    const struct java_type *type = &scan->open[scan->open_count - 1];
    rank |= (scan->open_count == 1 ? RANK_TOP_LEVEL : 0) | (type->is_public ? RANK_PUBLIC : 0) |
            (slice_is(type->name, FALLBACK_NAME) ? RANK_CALLED_MAIN : 0);
    if (rank <= scan->best_rank)
        return;
    scan->best_rank = rank;
    buffer_release(&scan->best);
    for (size_t i = 0; i < scan->open_count; i++)
        buffer_printf(&scan->best, "%s%.*s", i ? "$" : "", (int)scan->open[i].name.size,
                      scan->open[i].name.data);
}

/* `record` is a keyword only before a name and its components. */
static void read_type(struct java_scan *scan, bool is_record)
{
    struct slice ahead = scan->rest, name = next_token(&ahead), after = next_token(&ahead);
    if (!is_name(name) || (is_record && !slice_is(after, "(") && !slice_is(after, "<")))
        return;
    scan->declared = (struct java_type){name, scan->is_public};
    if (scan->braces == 0 && scan->is_public && !scan->public_name.data)
        scan->public_name = name;
}

static bool takes_strings(struct slice parameters)
{
    bool has_string = false, has_array = false;
    for (struct slice token; (token = next_token(&parameters)).size > 0;) {
        if (!is_name(token) && !strchr(".[]@", token.data[0]))
            return slice_is(token, ")") && has_string && has_array;
        has_array |= has_string && (slice_is(token, "[") || slice_is(token, "."));
        has_string |= slice_is(token, "String");
    }
    return false;
}

static void read_void_method(struct java_scan *scan)
{
    struct slice ahead = scan->rest;
    if (!slice_is(next_token(&ahead), "main") || !slice_is(next_token(&ahead), "("))
        return;
    if (scan->open_count == 0)
        scan->has_bare_main = true;
    else
        offer(scan, RANK_HAS_MAIN | (scan->is_static && takes_strings(ahead) ? RANK_HAS_USUAL_MAIN : 0));
}

static void read_word(struct java_scan *scan, struct slice word)
{
    if (slice_is(word, "public"))
        scan->is_public = true;
    else if (slice_is(word, "static"))
        scan->is_static = true;
    else if (slice_is(word, "void"))
        read_void_method(scan);
    else if (slice_is(word, "package") && scan->package.size == 0)
        read_package(scan);
    else if (slice_is(word, "class") || slice_is(word, "interface") || slice_is(word, "enum"))
        read_type(scan, false);
    else if (slice_is(word, "record"))
        read_type(scan, true);
}

static void read_punctuation(struct java_scan *scan, char mark)
{
    if (mark == '{') {
        scan->braces++;
        if (scan->declared.name.data && scan->open_count < MAX_TYPE_DEPTH) {
            scan->open[scan->open_count++] = scan->declared;
            offer(scan, RANK_EXISTS);
        }
    } else if (mark == '}' && scan->braces > 0) {
        scan->open_count -= scan->braces-- == scan->open_count;
    } else if (mark != ';') {
        return;
    }
    scan->declared = (struct java_type){0};
    scan->is_public = scan->is_static = false;
}

/* Nothing between parentheses or in a method's body declares a type that could be started. */
static void read_token(struct java_scan *scan, struct slice token)
{
    if (slice_is(token, "("))
        scan->parentheses++;
    else if (scan->parentheses > 0)
        scan->parentheses -= slice_is(token, ")");
    else if (!is_name_byte(token.data[0]))
        read_punctuation(scan, token.data[0]);
    else if (scan->braces == scan->open_count)
        read_word(scan, token);
}

struct java_names java_names_of(struct slice code)
{
    struct java_scan scan = {.rest = code};
    for (struct slice token; (token = next_token(&scan.rest)).size > 0;)
        read_token(&scan, token);
    alloc_require(!scan.package.failed && !scan.best.failed);

    struct slice stem =
        scan.public_name.data && !scan.has_bare_main ? scan.public_name : slice_of(FALLBACK_NAME);
    struct java_names names = {
        .file = alloc_printf("%.*s.java", (int)stem.size, stem.data),
        .main = alloc_printf("%s%s", buffer_slice(&scan.package).data,
                             scan.best.data && !scan.has_bare_main ? scan.best.data : FALLBACK_NAME),
    };
    buffer_release(&scan.package);
    buffer_release(&scan.best);
    return names;
}

void java_names_release(struct java_names *names)
{
    free(TAKE_PTR(names->file));
    free(TAKE_PTR(names->main));
}
