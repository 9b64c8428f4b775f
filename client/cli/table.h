/* Aligned columns on stdout. Cells are users' text, and are shown safely. */
#pragma once

#include "common/json/text.h"

enum {
    TABLE_MAX_COLUMNS = 8,
};

/* Start with {.columns = ...}, then add cells row by row. */
struct table {
    size_t columns;
    size_t widths[TABLE_MAX_COLUMNS];
    json_t *cells; /* [text, width] of each */
};

#define AUTO_TABLE CLEANUP(table_release)

void table_release(struct table *table);

void table_add_text(struct table *table, struct slice text);
void table_add_headings(struct table *table, const char *const *headings);

/* A string as it is, a list with commas, "-" for nothing, and anything else as JSON. */
void table_add_value(struct table *table, const json_t *value);

void table_print(const struct table *table);
