/*
 * Standard error is hostile. So a rule's pattern is tried at one place only, and on a bounded text, which
 * takes linear time.
 */
#include "worker/services/languages/catalog/crash_reports.h"

#include "common/alloc/alloc.h"
#include "common/protocol/validation/fields.h"

#include <regex.h>
#include <signal.h>

enum {
    MAX_REPORT_BYTES = 128 << 10, /* Java prints up to 1,024 frames */
    MAX_TEXT_BYTES = 1024,
    MAX_ENDINGS = 16,
    MAX_EXIT_CODE = 255,
    SHELL_SIGNAL_BASE = 128, /* a shell exits with this plus the signal that killed its command */
};

extern const char builtin_crash_reports[];

static const char *const cause_names[CRASH_CAUSE_COUNT] = {
    [CRASH_EXCEPTION] = "exception",
    [CRASH_INVALID_CODE] = "invalid_code",
    [CRASH_OUT_OF_MEMORY] = "out_of_memory",
};

static enum crash_cause cause_named(const json_t *name)
{
    enum crash_cause cause = CRASH_CAUSE_COUNT - 1;
    while (cause > CRASH_NONE && !slice_is(json_slice(name), cause_names[cause]))
        cause--;
    return cause;
}

static bool compile_pattern(const json_t *pattern, regex_t *compiled)
{
    AUTO_FREE char *anchored = alloc_printf("^(%s)", json_string_value(pattern));
    return regcomp(compiled, anchored, REG_EXTENDED | REG_NOSUB) == 0;
}

static const char *check_cause(const json_t *name)
{
    return cause_named(name) != CRASH_NONE ? NULL : "must be out_of_memory, invalid_code or exception";
}

static const char *check_pattern(const json_t *pattern)
{
    regex_t compiled;
    if (!compile_pattern(pattern, &compiled))
        return "must be a POSIX extended regular expression";
    regfree(&compiled);
    return NULL;
}

static const char *check_rule(const json_t *rule)
{
    if (!json_is_object(rule))
        return json_is_string(rule) ? NULL : "must be a rule, or the name of a built-in set of them";
    return json_member(rule, "exit_codes") || json_member(rule, "signals") ? NULL
                                                                           : "needs exit_codes or signals";
}

#define ENDINGS(...) \
    SHAPE(SHAPE_ARRAY, .least = 1, .most = MAX_ENDINGS, .item = SHAPE(SHAPE_INTEGER, __VA_ARGS__))

static const struct shape short_text = {SHAPE_C_TEXT, .least = 1, .most = MAX_TEXT_BYTES};
static const struct shape_member rule_members[] = {
    REQUIRED("means", SHAPE(SHAPE_C_TEXT, .check = check_cause)),
    OPTIONAL("exit_codes", ENDINGS(.most = MAX_EXIT_CODE)),
    OPTIONAL("signals", ENDINGS(.least = 1, .most = NSIG - 1)),
    REQUIRED("from", &short_text),
    OPTIONAL("then", SHAPE(SHAPE_C_TEXT, .least = 1, .most = MAX_TEXT_BYTES, .check = check_pattern)),
    OPTIONAL("unless", &short_text),
    {0},
};
const struct shape crash_rule_shape = {SHAPE_ANY, .members = {rule_members}, .check = check_rule};

json_t *crash_rule_sets(void)
{
    return alloc_checked(json_loads(builtin_crash_reports, 0, NULL));
}

const char *crash_rules_add(json_t *rules, const json_t *items, const json_t *sets)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        const char *name = json_string_value(item);
        if (!name)
            alloc_require(json_array_append(rules, item) == 0);
        else if (!json_member(sets, name) || crash_rules_add(rules, json_member(sets, name), sets))
            return name;
    }
    return NULL;
}

static bool has_number(const json_t *numbers, int number)
{
    for (size_t i = 0; i < json_array_size(numbers); i++)
        if (json_int64(json_array_get(numbers, i), -1) == number)
            return true;
    return false;
}

static bool matches_ending(const json_t *rule, int exit_code, int signal)
{
    return has_number(json_member(rule, "signals"), signal ?: exit_code - SHELL_SIGNAL_BASE) ||
           (!signal && has_number(json_member(rule, "exit_codes"), exit_code));
}

/* What follows the last `marker` in `text`, or NULL. */
static const char *after_last(struct slice text, struct slice marker)
{
    const char *after = NULL, *end = text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), marker.data, marker.size));)
        after = at += marker.size;
    return after;
}

/* A NUL follows `text`. */
static bool matches_report(const json_t *rule, struct slice text)
{
    const char *start = after_last(text, json_slice(json_member(rule, "from")));
    if (!start)
        return false;
    AUTO_FREE char *report = alloc_copy(start, strnlen(start, MAX_REPORT_BYTES));
    const json_t *unless = json_member(rule, "unless"), *pattern = json_member(rule, "then");
    if (unless && strstr(report, json_string_value(unless)))
        return false;
    if (!pattern)
        return true;
    regex_t compiled;
    alloc_require(compile_pattern(pattern, &compiled));
    bool matches = regexec(&compiled, report, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

enum crash_cause crash_cause_of(const json_t *rules, int exit_code, int signal, const struct output *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, buffer_slice(&err->head).data, err->head.size);
    buffer_append(&text, buffer_slice(&err->rest).data, err->rest.size);
    alloc_require(!text.failed);

    enum crash_cause found = CRASH_NONE;
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        enum crash_cause cause = cause_named(json_member(rule, "means"));
        if (cause > found && matches_ending(rule, exit_code, signal) &&
            matches_report(rule, buffer_slice(&text)))
            found = cause;
    }
    return found;
}
