/* The files that come back with a result. */
#pragma once

#include "client/cli/request.h"

/* Saves those of the request's result beneath `folder`, and says what fails. The request is used for blobs.
 */
bool collected_save_all(struct request *request, const char *folder);
