#include "worker/services/blobs/store/s3_xml.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

struct slice xml_next(struct slice *rest, const char *name)
{
    AUTO_FREE char *opening = alloc_printf("<%s>", name), *closing = alloc_printf("</%s>", name);
    const char *start = memmem(rest->data, rest->size, opening, strlen(opening));
    if (!start)
        return (struct slice){0};
    start += strlen(opening);
    const char *limit = rest->data + rest->size;
    const char *end = memmem(start, (size_t)(limit - start), closing, strlen(closing));
    if (!end)
        return (struct slice){0};
    const char *after = end + strlen(closing);
    *rest = (struct slice){after, (size_t)(limit - after)};
    return (struct slice){start, (size_t)(end - start)};
}

struct slice xml_find(struct slice text, const char *name)
{
    return xml_next(&text, name);
}
