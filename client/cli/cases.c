#include "client/cli/cases.h"

#include "client/cli/job_fields.h"
#include "client/cli/table.h"
#include "client/cli/terminal.h"
#include "common/base/utf8.h"

enum {
    MAX_CASES_BYTES = 64 << 20, /* more than any record takes */
    SHOWN_BYTES = 200,
};

int read_cases(struct invocation *invocation, const struct option *option, const char *value,
               struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, value, MAX_CASES_BYTES, error) < 0)
        return -error->number;
    json_t *cases = json_text_parse(utf8_skip_byte_order_mark(buffer_slice(&text)), error);
    if (!cases)
        return error_wrap(error, "%s is not JSON", value);
    return job_set(invocation->job, option->field, cases);
}

int choose_compare(struct invocation *invocation, const struct option *option, const char *value,
                   struct error *error)
{
    char *end;
    double tolerance = strtod(value, &end);
    json_t *compare = end > value && !*end ? json_pack("{sf}", "float", tolerance) : NULL;
    if (!compare)
        compare = job_text(slice_of(value), error);
    return compare ? job_set(invocation->job, option->field, compare) : -error->number;
}

int stop_on_failure(struct invocation *invocation, const struct option *option, UNUSED const char *value,
                    UNUSED struct error *error)
{
    return job_set(invocation->job, option->field, json_true());
}

static void add_figure(struct table *table, const json_t *number, double unit)
{
    char text[32] = "-";
    if (json_is_number(number))
        snprintf(text, sizeof text, "%.1f", json_number_value(number) / unit);
    table_add_text(table, slice_of(text));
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

void cases_show(const json_t *result)
{
    static const char *const headings[] = {"CASE", "NAME", "STATUS", "WALL-MS", "MEMORY-MIB", NULL};
    AUTO_TABLE struct table table = {.columns = LENGTH_OF(headings) - 1};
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
