#include "worker/services/blobs/store/s3_xml.h"

#include "common/alloc/alloc.h"

#include <libxml/parser.h>

#define ENTRY_NAME "Contents"

struct xml_reader {
    json_t *response;
    json_t *entry; /* NULL outside an entry */
    struct buffer text;
};

static void on_start(void *context, const xmlChar *name, UNUSED const xmlChar **attributes)
{
    struct xml_reader *reader = context;
    buffer_release(&reader->text);
    if (!reader->entry && xmlStrEqual(name, BAD_CAST ENTRY_NAME))
        reader->entry = alloc_checked(json_object());
}

static void on_text(void *context, const xmlChar *text, int size)
{
    buffer_append(&((struct xml_reader *)context)->text, text, (size_t)size);
}

static void on_end(void *context, const xmlChar *name)
{
    struct xml_reader *reader = context;
    struct buffer text = buffer_take(&reader->text);
    alloc_require(!text.failed);
    if (xmlStrEqual(name, BAD_CAST ENTRY_NAME))
        json_array_append_new(json_member(reader->response, ENTRY_NAME), TAKE_PTR(reader->entry));
    else
        json_object_set_new(reader->entry ?: reader->response, (const char *)name,
                            json_from_bytes(buffer_slice(&text)));
    buffer_release(&text);
}

/* The parser goes on after a fault, since S3 lists keys with characters that XML forbids. */
json_t *s3_xml_read(struct slice xml)
{
    struct xml_reader reader = {.response = alloc_checked(json_pack("{s[]}", ENTRY_NAME))};
    /* Without a handler for entities, none that a response declares is loaded. */
    xmlSAXHandler handler = {.startElement = on_start, .characters = on_text, .endElement = on_end};
    xmlParserCtxtPtr parser = alloc_checked(xmlCreatePushParserCtxt(&handler, &reader, NULL, 0, NULL));
    xmlCtxtUseOptions(parser, XML_PARSE_RECOVER | XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    xmlParseChunk(parser, xml.data, (int)xml.size, true);
    xmlFreeDoc(parser->myDoc);
    xmlFreeParserCtxt(parser);
    json_decref(reader.entry);
    buffer_release(&reader.text);
    return reader.response;
}
