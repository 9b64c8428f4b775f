/* Saves the files that a job collected. */
#pragma once

#include "client/cli/request/request.h"

/* Saves the files of the request's result in `folder`. Fetching a blob replaces that result. */
bool collected_files_save(struct cli_request *request, const char *folder);
