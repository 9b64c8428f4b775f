/* The table that declares every setting. */
#pragma once

#include "common/config/values.h"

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
    SECRET_IN_URL,   /* the part of a URL before its host */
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
    const char *by_default;  /* the default, as a user would write it */
    const char *help;
    const char *section; /* the heading of this row and the next ones */
    enum secrecy secrecy;
    int64_t least, most;
    const char *const *choices;
    const char *(*check)(const char *text); /* what is wrong with the text, or NULL */
    void (*compute_default)(char *text, size_t size);
};

extern const struct setting setting_table[];
extern const size_t setting_count;

#define FOR_EACH_SETTING(row) \
    for (const struct setting *(row) = setting_table; (row) < setting_table + setting_count; (row)++)

/* Looks among all programs' settings. Case is ignored, and '_' reads as '-'. */
const struct setting *setting_find(const char *name);

/* Whether `name` is the setting's name with SECRET_FILE_SUFFIX. */
bool setting_is_by_file(const struct setting *setting, const char *name);

void setting_name_variable(const struct setting *setting, const char *suffix,
                           char variable[SETTING_NAME_SIZE]);
