#include "common/base/text_file.h"

#include "common/base/decoder.h"
#include "common/base/utf8.h"

#include <sys/stat.h>

int text_file_decode(struct buffer *text, struct slice saved, size_t max_size, struct error *error)
{
    CLEANUP(decoder_release) struct decoder decoder = {0};
    AUTO_BUFFER struct buffer whole = {0};
    struct slice piece;
    int step;
    while ((step = decoder_next(&decoder, &piece, error)) != DECODED_END) {
        if (step < 0)
            return step;
        if (step == DECODED_NEEDS_INPUT)
            decoder_feed(&decoder, TAKE_AND_LEAVE(saved, slice_of("")));
        else
            buffer_append(&whole, piece.data, piece.size);
        if (whole.size > max_size)
            return error_set(error, EFBIG, "its text is larger than %zu bytes", max_size);
    }
    piece = utf8_skip_byte_order_mark(buffer_slice(&whole));
    buffer_append(text, piece.data, piece.size);
    return whole.failed || text->failed ? error_no_memory(error) : 0;
}

int text_file_read(struct buffer *text, const char *path, size_t max_size, struct error *error)
{
    AUTO_BUFFER struct buffer saved = {0};
    if (buffer_read_file(&saved, path, max_size, error) < 0)
        return -error->number;
    if (text_file_decode(text, buffer_slice(&saved), max_size, error) < 0)
        return error_wrap(error, "cannot read %s", path);
    return 0;
}

int text_file_read_regular(struct buffer *text, const char *path, size_t max_size, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file", path);
    return text_file_read(text, path, max_size, error);
}
