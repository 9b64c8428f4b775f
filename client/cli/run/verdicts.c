#include "client/cli/run/verdicts.h"

#include "client/cli/terminal/message.h"
#include "client/cli/terminal/table.h"
#include "common/base/utf8.h"

enum {
    SHOWN_BYTES = 200,
};

static void add_figure(struct table *table, const json_t *number, double unit)
{
    char text[32] = "-";
    if (json_is_number(number))
        snprintf(text, sizeof text, "%.1f", json_number_value(number) / unit);
    table_add_string(table, text);
}

static void quote(size_t number, const json_t *verdict, const char *name)
{
    struct slice whole = json_slice(json_member(verdict, name));
    if (whole.size == 0)
        return;
    struct slice shown = utf8_head(whole, SHOWN_BYTES);
    int size = (int)shown.size - (shown.data[shown.size - 1] == '\n');
    say("case %zu, %s: %.*s%s", number, name, size, shown.data, shown.size < whole.size ? "..." : "");
}

void verdicts_print(const json_t *result)
{
    static const char *const headings[] = {"CASE", "NAME", "STATUS", "WALL-MS", "MEMORY-MIB"};
    AUTO_TABLE struct table table = {.columns = LENGTH_OF(headings)};
    json_t *cases = json_member(result, "cases"), *verdict;
    size_t index, first_bad = 0;
    if (json_array_size(cases) == 0)
        return;
    table_add_headings(&table, headings);
    json_array_foreach (cases, index, verdict) {
        const json_t *status = json_member(verdict, "status"), *usage = json_member(verdict, "usage");
        AUTO_JSON json_t *number = json_integer((json_int_t)index + 1);
        table_add_value(&table, number);
        table_add_value(&table, json_member(verdict, "name"));
        table_add_value(&table, status);
        add_figure(&table, json_member(usage, "wall_ms"), 1);
        add_figure(&table, json_member(usage, "memory_peak_bytes"), 1 << 20);
        if (!first_bad && !slice_is(json_slice(status), "ok"))
            first_bad = index + 1;
    }
    table_print(&table);

    static const char *const texts[] = {"stdout", "stderr", "checker_output"};
    for (size_t i = 0; first_bad && i < LENGTH_OF(texts); i++)
        quote(first_bad, json_array_get(cases, first_bad - 1), texts[i]);
}
