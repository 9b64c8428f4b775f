/* Reads the XML of S3's responses. */
#pragma once

#include "common/json/text.h"

/*
 * Returns an object with the text of each complete element, by its name. The member "Contents" is an array
 * with such an object for each entry of a listing. Call xmlInitParser() before any thread calls this.
 */
json_t *s3_xml_read(struct slice xml);
