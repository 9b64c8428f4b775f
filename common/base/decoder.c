/* Three buffers in a row: `raw` is inflated into `plain`, which is converted into `text`. */
#include "common/base/decoder.h"

#include <ctype.h>
#include <stdint.h>

enum {
    INFLATE_STEP = 65536,
    SIGNATURE_SIZE = 4,
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* zlib's way to ask for a gzip header */
};

/* In a pattern, "x" is any byte but NUL: these files start with ASCII, so its NULs show the encoding. */
static const struct encoding {
    const char *name;
    size_t unit_size;
    char mark[SIGNATURE_SIZE + 1];
    char pattern[SIGNATURE_SIZE + 1];
} encodings[] = {
    {"UTF-32LE", 4, "\xFF\xFE\0\0", "x\0\0\0"},
    {"UTF-32BE", 4, "\0\0\xFE\xFF", "\0\0\0x"},
    {"UTF-16LE", 2, "\xFF\xFE", "x\0x\0"},
    {"UTF-16BE", 2, "\xFE\xFF", "\0x\0x"},
};

static const struct {
    const char *signature;
    const char *name;
} unread_formats[] = {
    {"PK\x03\x04", "a zip archive"},      {"\x28\xB5\x2F\xFD", "compressed with zstd"},
    {"\xFD\x37zX", "compressed with xz"}, {"BZh", "compressed with bzip2"},
    {"PAR1", "a Parquet file"},
};

void decoder_release(struct decoder *decoder)
{
    if (decoder->gzip)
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

static bool starts_with(const struct buffer *bytes, const char *start, size_t size)
{
    return bytes->size >= size && memcmp(bytes->data, start, size) == 0;
}

/* A line that is shorter than any signature must not wait for the next. */
static bool enough_to_tell(const struct buffer *bytes, bool ended)
{
    return ended || bytes->size >= SIGNATURE_SIZE ||
           (bytes->size >= 2 && bytes->data[bytes->size - 1] == '\n' && isascii(bytes->data[0]) &&
            !slice_has_nul(buffer_slice(bytes)));
}

static int detect_compression(struct decoder *decoder, struct error *error)
{
    decoder->compression_known = true;
    for (size_t i = 0; i < LENGTH_OF(unread_formats); i++)
        if (starts_with(&decoder->raw, unread_formats[i].signature, strlen(unread_formats[i].signature)))
            return error_set(error, EINVAL, "it is %s; only text and gzipped text are read",
                             unread_formats[i].name);
    if (!starts_with(&decoder->raw, "\x1F\x8B", 2))
        return 0;
    if (inflateInit2(&decoder->inflater, GZIP_WINDOW_BITS) != Z_OK)
        return error_no_memory(error);
    decoder->gzip = true;
    return 0;
}

/* Returns 1 if it got anywhere. */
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

    /* Gzip files that are joined are one gzip file. */
    decoder->in_gzip_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(stream);
    return 1;
}

/* Returns 1 if it got anywhere. */
static int fill_plain(struct decoder *decoder, struct error *error)
{
    if (!decoder->compression_known) {
        if (!enough_to_tell(&decoder->raw, decoder->raw_ended))
            return 0;
        if (detect_compression(decoder, error) < 0)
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

static bool is_in_encoding(const struct buffer *bytes, const struct encoding *encoding)
{
    if (starts_with(bytes, encoding->mark, encoding->unit_size))
        return true;
    for (size_t i = 0; i < SIGNATURE_SIZE; i++)
        if (i >= bytes->size || (bytes->data[i] == '\0') != (encoding->pattern[i] == '\0'))
            return false;
    return true;
}

static int detect_encoding(struct decoder *decoder, struct error *error)
{
    decoder->encoding_known = true;
    for (const struct encoding *encoding = encodings; encoding < encodings + LENGTH_OF(encodings);
         encoding++) {
        if (!is_in_encoding(&decoder->plain, encoding))
            continue;
        decoder->converter = iconv_open("UTF-8", encoding->name);
        if ((intptr_t)decoder->converter == -1)
            return error_errno(error, "cannot convert from %s", encoding->name);
        decoder->unit_size = encoding->unit_size;
        break;
    }
    return 0;
}

static void convert(struct decoder *decoder)
{
    char *from = decoder->plain.data;
    size_t left = decoder->plain.size;
    while (left > 0) {
        size_t room = 2 * left; /* no character grows more than that */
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
        if (!enough_to_tell(&decoder->plain, decoder->plain_ended))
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
