#include "common/protocol/sender.h"

#include "common/base/name.h"

#include <ctype.h>

bool batch_id_is_valid(struct slice id)
{
    for (size_t i = 0; i < id.size; i++)
        if (id.data[i] == '\0' || !strchr(ALPHANUMERIC, id.data[i]))
            return false;
    return id.size > 0 && id.size < BATCH_ID_SIZE;
}

bool sender_parse(struct slice correlation, struct sender *sender)
{
    *sender = (struct sender){0};
    const char *mark = correlation.data
                           ? memmem(correlation.data, correlation.size, SENDER_MARK, strlen(SENDER_MARK))
                           : NULL;
    if (!mark)
        return false;
    const char *start = mark + strlen(SENDER_MARK), *end = correlation.data + correlation.size;
    const char *dot = memchr(start, '.', (size_t)(end - start));
    if (!dot || dot + 1 == end || end - (dot + 1) > MAX_EPOCH_DIGITS)
        return false;

    struct sender found = {{start, (size_t)(end - start)}, {start, (size_t)(dot - start)}, 0};
    for (const char *digit = dot + 1; digit < end; digit++) {
        if (!isdigit((unsigned char)*digit))
            return false;
        found.epoch = 10 * found.epoch + (*digit - '0');
    }
    if (!batch_id_is_valid(found.batch_id))
        return false;
    *sender = found;
    return true;
}
