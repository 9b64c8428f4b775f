#include "worker/services/languages/version.h"

#include "common/alloc/alloc.h"

#include <ctype.h>

enum {
    MAX_VERSION_BYTES = 32,
};

static bool is_digit_at(struct slice text, size_t at)
{
    return at < text.size && isdigit((unsigned char)text.data[at]);
}

static struct slice number_at(struct slice text, size_t start)
{
    size_t end = start;
    while (is_digit_at(text, end) || (is_digit_at(text, end + 1) && text.data[end] == '.'))
        end++;
    return (struct slice){text.data + start, end - start};
}

/* In the first line that has a number: the first with a dot, else the first. */
char *version_in(struct slice output)
{
    struct slice found = {0};
    for (size_t at = 0; at < output.size && !(found.data && output.data[at] == '\n'); at++) {
        if (!is_digit_at(output, at))
            continue;
        struct slice number = number_at(output, at);
        bool is_dotted = memchr(number.data, '.', number.size);
        if (is_dotted || !found.data)
            found = number;
        if (is_dotted)
            break;
        at += number.size - 1;
    }
    return found.data && found.size <= MAX_VERSION_BYTES ? alloc_copy(found.data, found.size) : NULL;
}
