#include "worker/services/languages/toolchain_cache/leading_headers.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"

enum {
    MAX_HEADERS = 32,
    MAX_NAME_BYTES = 32,
};

/* Including any of these a second time changes nothing. */
static const char cpp_headers[] =
    " algorithm any array atomic bit bits/stdc++.h bitset charconv chrono complex concepts condition_variable"
    " deque exception filesystem forward_list fstream functional future initializer_list iomanip ios iostream"
    " istream iterator limits list map memory mutex numbers numeric optional ostream queue random ranges"
    " regex set span sstream stack stdexcept string string_view thread tuple type_traits typeinfo "
    "unordered_map"
    " unordered_set utility valarray variant vector ";
static const char c_headers[] =
    " assert.h cassert cctype cerrno cfloat cinttypes climits cmath cstdarg cstddef cstdint cstdio cstdlib"
    " cstring ctime ctype.h errno.h float.h inttypes.h limits.h math.h stdint.h stdio.h stdlib.h string.h"
    " time.h ";

static void skip_any(struct slice *code, const char *bytes)
{
    while (code->size > 0 && *code->data && strchr(bytes, *code->data))
        *code = slice_skip(*code, 1);
}

static bool take_text(struct slice *code, const char *text)
{
    if (!slice_starts_with(*code, text))
        return false;
    *code = slice_skip(*code, strlen(text));
    return true;
}

/* Absent if `end` never comes. */
static struct slice take_until(struct slice *code, const char *end)
{
    const char *found = memmem(code->data, code->size, end, strlen(end));
    if (!found)
        return (struct slice){0};
    struct slice taken = {code->data, (size_t)(found - code->data)};
    *code = slice_skip(*code, taken.size + strlen(end));
    return taken;
}

/* False where a comment may end elsewhere: a backslash joins lines, and a lone carriage return ends one. */
static bool skip_comments(struct slice *code)
{
    for (;;) {
        skip_any(code, " \t\r\n");
        bool is_line = take_text(code, "//");
        if (!is_line && !take_text(code, "/*"))
            return true;
        struct slice comment = take_until(code, is_line ? "\n" : "*/");
        if (!comment.data || memchr(comment.data, '\\', comment.size) ||
            (is_line && comment.size > 0 && memchr(comment.data, '\r', comment.size - 1)))
            return false;
    }
}

/* The name, if the next line is just an #include <NAME>. */
static struct slice take_include(struct slice *code)
{
    static const char *const words[] = {"#", "include", "<"};
    skip_any(code, "\r\n");
    for (size_t i = 0; i < LENGTH_OF(words); i++) {
        skip_any(code, " \t");
        if (!take_text(code, words[i]))
            return (struct slice){0};
    }
    struct slice name = take_until(code, ">");
    skip_any(code, " \t\r");
    bool has_comment = take_text(code, "//");
    if (has_comment)
        *code = slice_of(""); /* the rest is left alone */
    return has_comment || take_text(code, "\n") ? name : (struct slice){0};
}

static bool is_among(struct slice name, const char *names)
{
    if (name.size == 0 || name.size > MAX_NAME_BYTES || slice_has_nul(name) ||
        memchr(name.data, ' ', name.size))
        return false;
    AUTO_FREE char *word = alloc_printf(" %.*s ", (int)name.size, name.data);
    return strstr(names, word);
}

char *leading_headers_of(struct slice code)
{
    if (!code.data || !skip_comments(&code))
        return NULL;
    AUTO_BUFFER struct buffer names = {0};
    bool is_worth_it = false;
    for (int count = 0; count < MAX_HEADERS && !slice_is(buffer_slice(&names), ALL_HEADERS); count++) {
        struct slice name = take_include(&code);
        if (is_among(name, cpp_headers))
            is_worth_it = true;
        else if (!is_among(name, c_headers))
            break;
        buffer_printf(&names, "%.*s\n", (int)name.size, name.data);
    }
    return is_worth_it && !names.failed ? alloc_string(names.data) : NULL;
}
