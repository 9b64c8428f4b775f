#include "worker/ops/processes/scrollback.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/utf8.h"

#include <event2/buffer.h>
#include <sys/param.h>

enum {
    LONGEST_ESCAPE = 6,
};

void scrollback_release(struct scrollback *scrollback)
{
    if (scrollback->bytes)
        evbuffer_free(TAKE_PTR(scrollback->bytes));
}

void scrollback_append(struct scrollback *scrollback, struct slice bytes)
{
    if (!scrollback->bytes)
        scrollback->bytes = alloc_checked(evbuffer_new());
    alloc_require(evbuffer_add(scrollback->bytes, bytes.data, bytes.size) == 0);
    scrollback->end += bytes.size;
}

size_t scrollback_size(const struct scrollback *scrollback)
{
    return scrollback->bytes ? evbuffer_get_length(scrollback->bytes) : 0;
}

void scrollback_keep(struct scrollback *scrollback, uint64_t size)
{
    if (scrollback_size(scrollback) > size)
        evbuffer_drain(scrollback->bytes, scrollback_size(scrollback) - size);
}

void scrollback_page_release(struct scrollback_page *page)
{
    buffer_release(&page->bytes);
    buffer_release(&page->text);
}

static void copy_out(const struct scrollback *scrollback, size_t at, size_t size, struct buffer *copy)
{
    struct evbuffer_ptr position;
    char *room = alloc_checked(buffer_reserve(copy, size));
    evbuffer_ptr_set(scrollback->bytes, &position, at, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(scrollback->bytes, &position, room, size);
    buffer_resize(copy, size);
}

/* The size of the longest run of whole characters that fits. */
static size_t fit(struct slice bytes, size_t room)
{
    size_t at = 0;
    for (size_t text_size = 0; at < bytes.size;) {
        bool is_valid;
        size_t size = utf8_next(slice_skip(bytes, at), &is_valid);
        unsigned char first = (unsigned char)bytes.data[at];
        text_size += !is_valid                                        ? strlen(UTF8_REPLACEMENT)
                     : first == '\n' || first == '"' || first == '\\' ? 2
                     : first < ' '                                    ? LONGEST_ESCAPE
                                                                      : size;
        if (text_size + base64_size(at + size) > room)
            break;
        at += size;
    }
    return at;
}

struct scrollback_page scrollback_read(const struct scrollback *scrollback, uint64_t offset, size_t room,
                                       bool may_grow)
{
    uint64_t start = scrollback->end - scrollback_size(scrollback);
    struct scrollback_page page = {.next = MAX(offset, start)};
    page.dropped = page.next - offset;
    if (page.next == scrollback->end)
        return page;

    /* This copies more than can fit, so it does not matter where the copy is cut. */
    AUTO_BUFFER struct buffer copy = {0};
    size_t before = MIN(page.next - start, SCROLLBACK_CHARACTER_BYTES);
    copy_out(scrollback, page.next - start - before, before + MIN(scrollback->end - page.next, room / 2),
             &copy);
    size_t begun = before - utf8_head(buffer_slice(&copy), before).size;
    struct slice text = slice_skip(buffer_slice(&copy), before - begun);
    if (page.dropped > 0) {
        size_t broken = text.size - utf8_tail(text, text.size).size;
        text = slice_skip(text, broken);
        page.dropped += broken;
        page.next += broken;
    }

    text.size = MAX(fit(text, room), begun);
    buffer_append(&page.bytes, text.data + begun, text.size - begun);
    page.next += page.bytes.size;
    if (may_grow || page.next < scrollback->end)
        text = utf8_head(text, text.size);
    buffer_append(&page.text, text.data, text.size);
    alloc_require(!page.bytes.failed && !page.text.failed);
    return page;
}
