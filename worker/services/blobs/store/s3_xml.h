/* Finds elements in S3's responses. Our keys need no escaping, so this needs no XML parser. */
#pragma once

#include "common/base/slice.h"

/* The text inside the first element `name`, or an absent slice. */
struct slice xml_find(struct slice text, const char *name);

/* As xml_find(), and moves `rest` past the element. */
struct slice xml_next(struct slice *rest, const char *name);
