/* The table that declares every setting. */
#pragma once

#include "common/config/settings.h"

#include <stddef.h>

enum setting_type {
    SETTING_TEXT,   /* char * */
    SETTING_NUMBER, /* int64_t */
    SETTING_SWITCH, /* bool */
    SETTING_LIST,   /* struct setting_list: each value adds its comma-separated items */
    SETTING_CHOICE, /* int: the index in `choices` */
};

enum secrecy {
    SECRET_NONE,
    SECRET_WHOLE,
    SECRET_IN_URL,   /* what is before its host */
    SECRET_IN_PAIRS, /* the values of a list of NAME=VALUE */
};

/* With this after its name, a secret's value is the path of a file that holds it. */
#define SECRET_FILE_SUFFIX "-file"

enum {
    SETTING_NAME_SIZE = 96,
};

struct setting {
    const char *name;
    unsigned programs;
    enum setting_type type;
    size_t offset;
    const char *placeholder; /* stands for the value in --help */
    const char *preset;      /* the default, as a user would write it */
    const char *help;
    const char *section; /* the heading of this row and the next ones */
    enum secrecy secrecy;
    int64_t least, most;
    const char *const *choices;
    const char *(*check)(const char *text); /* what is wrong with the text, or NULL */
    void (*compute_preset)(char *text, size_t size);
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* Looks among all programs' settings. Case is ignored, and '_' reads as '-'. */
const struct setting *setting_find(const char *name);

/* Whether `name` is that of the setting's file. */
bool setting_is_by_file(const struct setting *setting, const char *name);

void setting_name_variable(const struct setting *setting, const char *suffix,
                           char variable[SETTING_NAME_SIZE]);
