/* Prints docs/settings-reference.md. */
#include "common/config/table.h"

#include <inttypes.h>
#include <string.h>

static void print_escaped(const char *text)
{
    for (; *text; text++)
        printf("%s%c", strchr("*|<[", *text) ? "\\" : "", *text);
}

static void print_row(const struct setting *setting)
{
    printf("| `%s` | %s%s%s | ", setting->name, setting->programs & PROGRAM_DISPATCHER ? "D" : "",
           setting->programs & PROGRAM_WORKER ? "W" : "", setting->programs & PROGRAM_CLIENT ? "C" : "");
    if (setting->type == SETTING_NUMBER)
        printf("%" PRId64 " to %" PRId64, setting->least, setting->most);
    else if (setting->type == SETTING_SWITCH)
        printf("a switch");
    else
        printf("`%s%s`", setting->placeholder, setting->type == SETTING_LIST ? ",..." : "");
    printf("%s |", setting->secrecy != SECRET_NONE ? ", a secret" : "");
    if (setting->preset)
        printf(" `%s`", setting->preset);
    printf(" | ");
    print_escaped(setting->help);
    puts(" |");
}

int main(void)
{
    puts("# Every setting\n\n"
         "[settings.md](settings.md) says how to give them. Each is for the dispatcher (D), the worker (W) "
         "or clients (C).\n"
         "`build/common/settings-reference` prints this page from the table in `common/config/table.c`.");
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        if (setting->section)
            printf("\n## %s\n\n| Setting | For | Takes | Default | Meaning |\n|---|---|---|---|---|\n",
                   setting->section);
        print_row(setting);
    }
    return 0;
}
