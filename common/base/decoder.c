/*
 * zlib inflates `raw` into `plain`, and iconv converts `plain` into `text`. libarchive's gzip filter would
 * not do: it ignores the checksum, waits for 64 KiB of text, and drops that text if the input is cut short.
 */
#include "common/base/decoder.h"

#include <stdint.h>
#include <unicode/ucnv.h>

enum {
    INFLATE_STEP = 65536,
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* zlib's way to ask for a gzip header */
    GZIP_SIGNATURE_SIZE = 2,
    MAX_MARK_SIZE = 4,
};

void decoder_release(struct decoder *decoder)
{
    inflateEnd(&decoder->inflater);
    if (decoder->unit_size > 0)
        iconv_close(decoder->converter);
    buffer_release(&decoder->raw);
    buffer_release(&decoder->plain);
    buffer_release(&decoder->text);
}

void decoder_feed(struct decoder *decoder, struct slice bytes)
{
    buffer_append(&decoder->raw, bytes.data, bytes.size);
    decoder->raw_ended = bytes.size == 0;
}

/* The input is gzip if zlib accepts its first bytes. */
static int detect_gzip(struct decoder *decoder, struct error *error)
{
    z_stream *stream = &decoder->inflater;
    if (inflateInit2(stream, GZIP_WINDOW_BITS) != Z_OK)
        return error_no_memory(error);
    stream->next_in = stream->next_out = (Bytef *)decoder->raw.data;
    stream->avail_in = decoder->raw.size < GZIP_SIGNATURE_SIZE ? 0 : GZIP_SIGNATURE_SIZE;
    decoder->gzip = inflate(stream, Z_NO_FLUSH) == Z_OK;
    decoder->compression_known = true;
    inflateReset(stream);
    return 0;
}

/* Returns 1 if it made progress. */
static int inflate_step(struct decoder *decoder, struct error *error)
{
    z_stream *stream = &decoder->inflater;
    stream->next_in = (Bytef *)decoder->raw.data;
    stream->avail_in = (uInt)decoder->raw.size;
    stream->next_out = (Bytef *)buffer_reserve(&decoder->plain, INFLATE_STEP);
    stream->avail_out = INFLATE_STEP;
    if (!stream->next_out)
        return error_no_memory(error);

    int status = inflate(stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR && decoder->raw_ended && decoder->in_gzip_member)
        return error_set(error, EINVAL, "its gzip data is cut short");
    if (status == Z_BUF_ERROR)
        return 0;
    size_t made = INFLATE_STEP - stream->avail_out;
    /* zlib repeats its error, so the text before the damage is handed on first. */
    if (status != Z_OK && status != Z_STREAM_END && made == 0)
        return error_set(error, EINVAL, "its gzip data is damaged: %s",
                         stream->msg ? stream->msg : zError(status));
    buffer_drop_front(&decoder->raw, decoder->raw.size - stream->avail_in);
    buffer_resize(&decoder->plain, decoder->plain.size + made);

    /* Concatenated gzip files form one gzip file. */
    decoder->in_gzip_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    return 1;
}

/* Returns 1 if it made progress. */
static int fill_plain(struct decoder *decoder, struct error *error)
{
    if (!decoder->compression_known) {
        if (decoder->raw.size < GZIP_SIGNATURE_SIZE && !decoder->raw_ended)
            return 0;
        if (detect_gzip(decoder, error) < 0)
            return -error->number;
    }
    int status = decoder->gzip ? inflate_step(decoder, error) : decoder->raw.size > 0;
    if (!decoder->gzip) {
        buffer_append(&decoder->plain, decoder->raw.data, decoder->raw.size);
        buffer_resize(&decoder->raw, 0);
    }
    decoder->plain_ended = status == 0 && decoder->raw_ended;
    return status;
}

static int detect_encoding(struct decoder *decoder, struct error *error)
{
    struct slice start = buffer_slice(&decoder->plain);
    UErrorCode status = U_ZERO_ERROR;
    int32_t mark_size;
    const char *name = ucnv_detectUnicodeSignature(start.data, (int32_t)start.size, &mark_size, &status);
    decoder->encoding_known = true;
    if (!name || strcmp(name, "UTF-8") == 0)
        return 0;
    decoder->converter = iconv_open("UTF-8", name);
    if ((intptr_t)decoder->converter == -1)
        return error_errno(error, "cannot convert from %s", name);
    decoder->unit_size = (size_t)mark_size;
    return 0;
}

static void convert(struct decoder *decoder)
{
    char *from = decoder->plain.data;
    size_t left = decoder->plain.size;
    while (left > 0) {
        size_t room = 2 * left; /* no character more than doubles in size */
        char *to = buffer_reserve(&decoder->text, room);
        if (!to)
            break;
        bool stopped = iconv(decoder->converter, &from, &left, &to, &room) == (size_t)-1;
        bool unfinished = stopped && errno == EINVAL;
        buffer_resize(&decoder->text, (size_t)(to - decoder->text.data));
        if (!stopped || (unfinished && !decoder->plain_ended))
            break;
        size_t bad = left < decoder->unit_size ? left : decoder->unit_size;
        from += bad;
        left -= bad;
        buffer_append_text(&decoder->text, "\xFF");
    }
    buffer_drop_front(&decoder->plain, decoder->plain.size - left);
}

static int fill_text(struct decoder *decoder, struct error *error)
{
    if (!decoder->encoding_known) {
        /* A line that is shorter than a byte-order mark must not wait for the next line. */
        if (decoder->plain.size < MAX_MARK_SIZE && !decoder->plain_ended &&
            !strchr(buffer_slice(&decoder->plain).data, '\n'))
            return 0;
        if (detect_encoding(decoder, error) < 0)
            return -error->number;
    }
    if (decoder->unit_size > 0) {
        convert(decoder);
    } else {
        buffer_append(&decoder->text, decoder->plain.data, decoder->plain.size);
        buffer_resize(&decoder->plain, 0);
    }
    return decoder->raw.failed || decoder->plain.failed || decoder->text.failed ? error_no_memory(error) : 0;
}

int decoder_next(struct decoder *decoder, struct slice *text, struct error *error)
{
    buffer_resize(&decoder->text, 0);
    for (;;) {
        int progress = fill_plain(decoder, error);
        if (progress < 0 || fill_text(decoder, error) < 0)
            return -error->number;
        if (decoder->text.size > 0) {
            *text = buffer_slice(&decoder->text);
            return DECODED_TEXT;
        }
        if (progress == 0)
            return decoder->plain_ended ? DECODED_END : DECODED_NEEDS_INPUT;
    }
}
