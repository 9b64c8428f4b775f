/* The settings as text: for --help and --print-config. */
#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "common/config/table.h"

#include <inttypes.h>

#define HIDDEN "***"

enum {
    HELP_INDENT = 6,
    HELP_WIDTH = 100,
};

static void print_wrapped(const char *text, FILE *out)
{
    while (*text) {
        size_t size = strlen(text);
        if (size > HELP_WIDTH - HELP_INDENT)
            size = (size_t)((const char *)memrchr(text, ' ', HELP_WIDTH - HELP_INDENT) - text);
        fprintf(out, "%*s%.*s\n", HELP_INDENT, "", (int)size, text);
        text += size + (text[size] == ' ');
    }
}

void settings_print_help(enum program program, FILE *out)
{
    fputs("Settings (a flag beats its variable, which beats the configuration file):\n", out);
    FOR_EACH_SETTING (setting) {
        if (!(setting->programs & program))
            continue;
        char variable[SETTING_NAME_SIZE];
        setting_name_variable(setting, "", variable);
        if (setting->type == SETTING_SWITCH)
            fprintf(out, "  --[no-]%s", setting->name);
        else
            fprintf(out, "  --%s %s%s", setting->name, setting->placeholder,
                    setting->type == SETTING_LIST ? ",..." : "");
        fprintf(out, "  [%s%s%s]\n", variable, setting->by_default ? ", default " : "",
                setting->by_default ? setting->by_default : "");
        print_wrapped(setting->help, out);
        if (setting->secrecy != SECRET_NONE)
            fprintf(out, "%*s--%s" SECRET_FILE_SUFFIX " reads it from a file.\n", HELP_INDENT, "",
                    setting->name);
    }
}

/* Returns whether it hid anything. */
static bool append_text(struct buffer *value, const char *text, enum secrecy secrecy)
{
    const char *scheme_end = strstr(text, "://"), *host = strrchr(text, '@');
    if (secrecy == SECRET_NONE || (secrecy == SECRET_IN_URL && !host)) {
        buffer_append_text(value, text);
        return false;
    }
    if (secrecy == SECRET_IN_URL && scheme_end && scheme_end < host)
        buffer_printf(value, "%.*s://" HIDDEN "%s", (int)(scheme_end - text), text, host);
    else
        buffer_append_text(value, HIDDEN);
    return true;
}

static void append_items(struct buffer *value, const struct setting_list *list, bool hides_values)
{
    for (size_t i = 0; i < list->count; i++) {
        buffer_append_text(value, i > 0 ? "," : "");
        for (const char *at = list->items[i]; *at && !(hides_values && *at == '='); at++)
            buffer_printf(value, "%s%c", *at == ',' ? "\\" : "", *at);
        buffer_append_text(value, hides_values ? "=" HIDDEN : "");
    }
}

/* Returns whether it hid anything. */
static bool append_value(struct buffer *value, const struct setting *setting, const void *field)
{
    switch (setting->type) {
    case SETTING_TEXT:
        return *(char *const *)field && append_text(value, *(char *const *)field, setting->secrecy);
    case SETTING_NUMBER:
        buffer_printf(value, "%" PRId64, *(const int64_t *)field);
        break;
    case SETTING_SWITCH:
        buffer_append_text(value, *(const bool *)field ? "true" : "false");
        break;
    case SETTING_CHOICE:
        buffer_append_text(value, setting->choices[*(const int *)field]);
        break;
    case SETTING_LIST:
        append_items(value, field, setting->secrecy == SECRET_IN_PAIRS);
        return setting->secrecy == SECRET_IN_PAIRS;
    }
    return false;
}

static const char *quote_for(const char *value)
{
    bool is_plain = !strpbrk(value, " \t#") && *value != '"' && *value != '\'';
    return is_plain ? "" : strchr(value, '"') ? "'" : "\"";
}

/* Defaults and secrets are printed as comments, so that the output works as a configuration file. */
void settings_print(const struct settings *settings, enum program program, FILE *out)
{
    const char *section = NULL;
    FOR_EACH_SETTING (setting) {
        section = setting->section ? setting->section : section;
        if (!(setting->programs & program) || setting->offset == offsetof(struct settings, config))
            continue;
        if (section)
            fprintf(out, "\n## %s\n", TAKE_PTR(section));
        AUTO_BUFFER struct buffer value = {0};
        bool is_hidden = append_value(&value, setting, (const char *)settings + setting->offset);
        bool is_live = !is_hidden && settings_was_given(settings, setting->name);
        const char *text = buffer_slice(&value).data, *quote = quote_for(text);
        fprintf(out, "%s%s =%s%s%s%s\n", is_live ? "" : "# ", setting->name, *text ? " " : "", quote, text,
                quote);
    }
}
