#include "worker/services/mirror/page_rewriter.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"

#include <libxml/HTMLparser.h>
#include <libxml/parserInternals.h>

enum {
    MAX_PARSED_BYTES = 64 << 10,
    MAX_OPEN_ELEMENTS = 65536,
};

struct html_rewriter {
    struct page_rewriter rewriter;
    const struct package_page *page;
    html_link_fn *rewrite;
    htmlParserCtxtPtr parser;
    char *base_url; /* NULL unless the page has set one */
};

/* libxml2 gives names and values in turn, and a NULL value for an attribute that has none. */
static const char *find_attribute(const char *const *attributes, const char *name)
{
    for (; attributes && attributes[0]; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static void append_escaped(struct buffer *output, const char *text)
{
    for (size_t size; *text; text += size) {
        size = strcspn(text, "\"&<>");
        if (size > 0)
            buffer_append(output, text, size);
        else
            buffer_printf(output, "&#%d;", text[size++]);
    }
}

static void append_attribute(struct buffer *output, const char *name, const char *value)
{
    buffer_printf(output, " %s=\"", name);
    append_escaped(output, value ?: "");
    buffer_append_text(output, "\"");
}

static void append_anchor(struct html_rewriter *html, const char *href, const char *const *attributes)
{
    const struct package_page *page = html->page;
    bool has_metadata = find_attribute(attributes, "data-core-metadata") ||
                        find_attribute(attributes, "data-dist-info-metadata");
    AUTO_FREE char *url = url_resolve(html->base_url ?: page->url, href);
    AUTO_FREE char *link = url ? html->rewrite(page, url, has_metadata) : NULL;
    if (!link)
        return;
    buffer_append_text(page->output, "<a");
    append_attribute(page->output, "href", link);
    for (; attributes[0]; attributes += 2)
        if (text_starts_with(attributes[0], "data-"))
            append_attribute(page->output, attributes[0], attributes[1]);
    buffer_append_text(page->output, ">");

    AUTO_FREE char *path = alloc_copy(link, strcspn(link, "#"));
    AUTO_FREE char *name = url_unescape(slice_of(strrchr(path, '/') + 1));
    append_escaped(page->output, name ?: "");
    buffer_append_text(page->output, "</a>\n");
}

static void on_element(void *context, const xmlChar *name, const xmlChar **given)
{
    struct html_rewriter *html = context;
    const char *const *attributes = (const char *const *)given, *href = find_attribute(attributes, "href");
    if (href && xmlStrEqual(name, BAD_CAST "a"))
        append_anchor(html, href, attributes);
    else if (href && xmlStrEqual(name, BAD_CAST "base") && !html->base_url)
        html->base_url = url_resolve(html->page->url, href);
}

/*
 * Before 2.11, libxml2 keeps all of an HTML page that it has parsed. It also forgets an open quote between
 * two chunks, and then parses nothing until the page ends, unless it looks at the tag from its start again.
 */
static void prepare_for_chunk(UNUSED htmlParserCtxtPtr parser)
{
#if LIBXML_VERSION < 21100
    if (parser->input->cur - parser->input->base > MAX_PARSED_BYTES)
        xmlParserInputShrink(parser->input);
    parser->checkIndex = 0;
#endif
}

/* Like a browser, the parser gets past any fault in the markup, so only a bound stops it. */
static bool parse(struct html_rewriter *html, struct slice bytes, bool is_last)
{
    htmlParserCtxtPtr parser = html->parser;
    prepare_for_chunk(parser);
    htmlParseChunk(parser, bytes.data, (int)bytes.size, is_last);
    return !parser->disableSAX && parser->nameNr <= MAX_OPEN_ELEMENTS &&
           parser->input->end - parser->input->base <= PAGE_MAX_ENTRY_BYTES;
}

static bool feed(struct page_rewriter *rewriter, struct slice bytes)
{
    return parse((struct html_rewriter *)rewriter, bytes, false);
}

static bool finish(struct page_rewriter *rewriter)
{
    return parse((struct html_rewriter *)rewriter, slice_of(""), true);
}

static void destroy(struct page_rewriter *rewriter)
{
    struct html_rewriter *html = (struct html_rewriter *)rewriter;
    htmlFreeParserCtxt(html->parser);
    free(html->base_url);
    free(html);
}

struct page_rewriter *html_page_rewriter(const struct package_page *page, html_link_fn *rewrite)
{
    struct html_rewriter *html = NEW(struct html_rewriter);
    *html =
        (struct html_rewriter){{"text/html; charset=utf-8", feed, finish, destroy}, page, .rewrite = rewrite};
    htmlSAXHandler handler = {.startElement = on_element};
    html->parser =
        alloc_checked(htmlCreatePushParserCtxt(&handler, html, NULL, 0, NULL, XML_CHAR_ENCODING_UTF8));
    htmlCtxtUseOptions(html->parser, HTML_PARSE_RECOVER | HTML_PARSE_NONET | HTML_PARSE_NOERROR |
                                         HTML_PARSE_NOWARNING | HTML_PARSE_IGNORE_ENC);
    buffer_append_text(page->output, "<!DOCTYPE html>\n");
    return &html->rewriter;
}
