#include "common/metrics/exposition.h"

void expose_heading(struct buffer *text, const char *name, const char *type, const char *help)
{
    buffer_printf(text, "# HELP sandq_%s %s\n# TYPE sandq_%s %s\n", name, help, name, type);
}

static void append_escaped(struct buffer *text, const char *value)
{
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buffer_append_text(text, "\\");
        buffer_append(text, *value == '\n' ? "n" : value, 1);
    }
}

void expose_value(struct buffer *text, const char *name, const char *const *labels, double value)
{
    buffer_printf(text, "sandq_%s", name);
    for (const char *const *label = labels; label && *label; label += 2) {
        buffer_printf(text, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        append_escaped(text, label[1]);
        buffer_append_text(text, label[2] ? "\"" : "\"}");
    }
    buffer_printf(text, " %.15g\n", value);
}

void expose_single(struct buffer *text, const char *name, const char *help, double value)
{
    const char *suffix = strrchr(name, '_');
    expose_heading(text, name, suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge", help);
    expose_value(text, name, NULL, value);
}
