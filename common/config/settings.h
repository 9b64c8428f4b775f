/*
 * Reads the settings of every program. One table (table.c) declares them, and gives the flags, the variables,
 * the keys of the configuration file, --help and the reference page. A flag overrides a variable, which
 * overrides the file.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/config/values.h"

#include <stdio.h>

#define AUTO_SETTINGS __attribute__((cleanup(settings_release)))

void settings_release(struct settings *settings);

/* Sets a setting by its name, such as "lease-ms". Start from a zeroed struct. */
int settings_set(struct settings *settings, enum program program, const char *name, const char *value,
                 struct error *error);

/*
 * If argv[*at] is one of the program's settings (--name VALUE, --name=VALUE, or --name and --no-name for a
 * switch), sets it, moves *at past it and returns 1. Returns 0 for any other word.
 */
int settings_take_flag(struct settings *settings, enum program program, int argc, char *const *argv, int *at,
                       struct error *error);

/* Fills in whatever was not set: from SANDQ_* variables, then the configuration file, then the defaults. */
int settings_complete(struct settings *settings, enum program program, struct error *error);

/* Whether a flag, a variable or the file set it. */
bool settings_was_given(const struct settings *settings, const char *name);

/* The file that the secret of that name was read from, or NULL if it was given in another way. */
const char *settings_secret_file(const struct settings *settings, const char *name);

/* Reads a secret's file into an empty buffer, without the line endings at its end. */
int settings_read_secret(struct buffer *secret, const char *path, struct error *error);

/* Describes an unknown flag, and names the nearest setting or word of `other_flags` (NULL-terminated). */
int settings_unknown_flag(enum program program, const char *flag, const char *const *other_flags,
                          struct error *error);

void settings_print_help(enum program program, FILE *out);

/* Prints the settings as a configuration file, with the secrets hidden. */
void settings_print(const struct settings *settings, enum program program, FILE *out);
