/* The little that is read of S3's answers. Our keys need no escaping, so no XML parser is called for. */
#pragma once

#include "common/base/slice.h"

/* The text inside the first element `name`, or an absent slice. */
struct slice xml_find(struct slice text, const char *name);

/* Likewise, and moves `rest` past it. */
struct slice xml_next(struct slice *rest, const char *name);
