#include "client/cli/terminal/table.h"

#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"

#include <sys/param.h>

enum {
    GAP = 2,
};

void table_release(struct table *table)
{
    json_decref(table->cells);
}

void table_add_text(struct table *table, struct slice text)
{
    if (!table->cells)
        table->cells = alloc_checked(json_array());
    AUTO_BUFFER struct buffer safe = {0};
    size_t width = terminal_append_safe(&safe, text.size > 0 ? text : slice_of("-"));
    size_t column = json_array_size(table->cells) % table->columns;
    table->widths[column] = MAX(table->widths[column], width);
    json_array_append_new(table->cells,
                          alloc_checked(json_pack("[sI]", buffer_slice(&safe).data, (json_int_t)width)));
}

void table_add_string(struct table *table, const char *text)
{
    table_add_text(table, slice_of(text));
}

void table_add_headings(struct table *table, const char *const *headings)
{
    for (size_t i = 0; i < table->columns; i++)
        table_add_string(table, headings[i]);
}

static void append_value(struct buffer *text, const json_t *value)
{
    if (json_is_string(value))
        buffer_append(text, json_string_value(value), json_string_length(value));
    else if (value && !json_is_null(value))
        json_text_append(text, value);
}

void table_add_value(struct table *table, const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!json_is_array(value))
        append_value(&text, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append_text(&text, i > 0 ? ", " : "");
        append_value(&text, json_array_get(value, i));
    }
    table_add_text(table, buffer_slice(&text));
}

void table_add_members(struct table *table, const json_t *object, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        table_add_value(table, json_member(object, names[i]));
}

void table_print(const struct table *table)
{
    size_t i;
    json_t *cell;
    json_array_foreach (table->cells, i, cell) {
        size_t column = i % table->columns, width = (size_t)json_integer_value(json_array_get(cell, 1));
        fputs(json_string_value(json_array_get(cell, 0)), stdout);
        if (column + 1 == table->columns)
            putchar('\n');
        else
            printf("%*s", (int)(table->widths[column] - width + GAP), "");
    }
}
