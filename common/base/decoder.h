/*
 * Turns a stream into UTF-8, a bounded step at a time. The stream may be gzipped, and a byte-order mark may
 * name another encoding, such as UTF-16.
 */
#pragma once

#include "common/base/buffer.h"

#include <iconv.h>
#include <zlib.h>

/* Start zeroed. */
struct decoder {
    struct buffer raw;
    bool raw_ended;

    bool compression_known;
    bool gzip;
    bool in_gzip_member;
    z_stream inflater;
    struct buffer plain;
    bool plain_ended;

    bool encoding_known;
    size_t unit_size; /* 0 for UTF-8, which needs no converter */
    iconv_t converter;
    struct buffer text;
};

enum decoded {
    DECODED_TEXT,
    DECODED_NEEDS_INPUT,
    DECODED_END,
};

void decoder_release(struct decoder *decoder);

/* Adds input. An empty slice marks the end. */
void decoder_feed(struct decoder *decoder, struct slice bytes);

/*
 * Returns an `enum decoded`, or a failure. `text` is valid until the next call. Invalid UTF-16 or UTF-32
 * becomes invalid UTF-8, so that it affects only its own line.
 */
int decoder_next(struct decoder *decoder, struct slice *text, struct error *error);
