/* The fields of a run that is judged. */
#include "common/protocol/validation/fields.h"

enum {
    MAX_CASES = 4096, /* their verdicts fit in the smallest record */
};

static const char *check_case(const json_t *one)
{
    if (shape_has(one, "expected_stdout") + shape_has(one, "expected_base64") +
            shape_has(one, "expected_blob") >
        1)
        return "has more than one of expected_stdout, expected_base64 and expected_blob";
    return shape_check_input(one);
}

static const char *check_compare(const json_t *compare)
{
    struct slice mode = json_slice(compare);
    if (slice_is(mode, "trim") || slice_is(mode, "exact") || slice_is(mode, "tokens") ||
        shape_has(compare, "float") != shape_has(compare, "checker"))
        return NULL;
    return "must be \"trim\", \"exact\", \"tokens\", or an object with one of float and checker";
}

const char *shape_check_cases(const json_t *job)
{
    if (shape_has(job, "cases"))
        return shape_has(job, "context") ? "has both cases and a context" : NULL;
    /* Without cases, an `ok` would be mistaken for a verdict. A job may still spell out the defaults. */
    bool compares = shape_has(job, "compare") && !slice_is(json_slice(json_member(job, "compare")), "trim");
    return compares || json_is_true(json_member(job, "stop_on_failure"))
               ? "has compare or stop_on_failure, which need cases"
               : NULL;
}

static const struct shape one_case = {
    SHAPE_OBJECT,
    .members = {input_members,
                MEMBERS(OPTIONAL("name", SHAPE(SHAPE_TEXT, .most = MAX_LABEL_BYTES)),
                        OPTIONAL("args", &arguments_shape), OPTIONAL("expected_stdout", &text_shape),
                        OPTIONAL("expected_base64", &base64_shape), OPTIONAL("expected_blob", &blob_shape))},
    .check = check_case,
};

static const struct shape checker = {
    SHAPE_OBJECT,
    .members = {MEMBERS(OPTIONAL("language", &language_shape), REQUIRED("code", &text_shape))},
};

static const struct shape compare = {
    SHAPE_ANY,
    .members = {MEMBERS(OPTIONAL("float", SHAPE(SHAPE_NUMBER, .least = 0)), OPTIONAL("checker", &checker))},
    .check = check_compare,
};

const struct shape_member cases_members[] = {
    OPTIONAL("cases", SHAPE(SHAPE_ARRAY, .least = 1, .most = MAX_CASES, .item = &one_case)),
    OPTIONAL("compare", &compare),
    OPTIONAL("stop_on_failure", &boolean_shape),
    {0},
};
