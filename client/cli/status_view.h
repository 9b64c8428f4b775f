/* The answer of cluster.status, for people. */
#pragma once

#include "common/config/settings.h"

#include <jansson.h>

void status_print(const struct settings *settings, const json_t *cluster);

/* Also the history, `sessions` and the failures. The lists are cut so that all of it takes `rows` lines. */
void status_print_screen(const struct settings *settings, const json_t *cluster, const json_t *sessions,
                         size_t rows);
