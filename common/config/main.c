/* Prints docs/reference/settings.md. */
#include "common/config/table.h"

#include <inttypes.h>
#include <stdio.h>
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
    if (setting->by_default)
        printf(" `%s`", setting->by_default);
    printf(" | ");
    print_escaped(setting->help);
    puts(" |");
}

int main(void)
{
    puts("# Settings\n\n"
         "This page lists every setting. The column \"For\" says which programs read it: the dispatcher (D), "
         "the\n"
         "worker (W) or clients (C). [Operations](operations.md#settings) says how to give a setting.\n\n"
         "`build/common/settings-reference` prints this page from the table in `common/config/table.c`.");
    FOR_EACH_SETTING (setting) {
        if (setting->section)
            printf("\n## %s\n\n| Setting | For | Takes | Default | Meaning |\n|---|---|---|---|---|\n",
                   setting->section);
        print_row(setting);
    }
    return 0;
}
