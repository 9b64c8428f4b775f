/*
 * Tells why a program died from how it ended and from the report that its runtime wrote to standard error.
 * docs/reference/languages.md has the form of the rules, and crash_reports.json has the built-in ones.
 */
#pragma once

#include "common/protocol/output.h"
#include "common/protocol/shape.h"

/* Where several rules match, the later value here wins. */
enum crash_cause {
    CRASH_NONE,
    CRASH_EXCEPTION,    /* one that nothing caught */
    CRASH_INVALID_CODE, /* a syntax, import or name error */
    CRASH_OUT_OF_MEMORY,
    CRASH_CAUSE_COUNT,
};

/* The shape of a rule, or of the name of a set of rules. */
extern const struct shape crash_rule_shape;

/* The built-in sets by their names, as a new object. */
json_t *crash_rule_sets(void);

/* Appends `items`, and replaces each name of a set by its rules. Returns an unknown name, or NULL. */
const char *crash_rules_add(json_t *rules, const json_t *items, const json_t *sets);

/* `rules` was filled by crash_rules_add(). `signal` is 0 unless one ended the program. */
enum crash_cause crash_cause_of(const json_t *rules, int exit_code, int signal, const struct output *err);
