/* Prints aligned columns on stdout, with the control characters in the cells escaped. */
#pragma once

#include "common/json/text.h"

enum {
    TABLE_MAX_COLUMNS = 9,
};

/* Start with {.columns = ...}, then add cells row by row. */
struct table {
    size_t columns;
    size_t widths[TABLE_MAX_COLUMNS];
    json_t *cells; /* a [text, width] pair for each cell */
};

#define AUTO_TABLE CLEANUP(table_release)

void table_release(struct table *table);

void table_add_text(struct table *table, struct slice text);
void table_add_string(struct table *table, const char *text);
void table_add_headings(struct table *table, const char *const *headings);

/* Shows a string as it is, a list with commas, null as "-", and any other value as JSON. */
void table_add_value(struct table *table, const json_t *value);

/* Adds a cell for each named member of `object`. */
void table_add_members(struct table *table, const json_t *object, const char *const *names, size_t count);

void table_print(const struct table *table);
