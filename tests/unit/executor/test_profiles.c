#include "tests/unit/unit.h"

#include "common/protocol/validation/parse.h"
#include "worker/executor/sandbox_options.h"

static int parse(const char *text, struct profiles **profiles, struct error *error)
{
    struct limits ceilings = limits_from_json(NULL);
    ceilings.of[LIMIT_MEMORY_MIB] = 256;
    return profiles_parse(slice_of(text), &ceilings, profiles, error);
}

TEST(a_fault_is_named)
{
    static const char *const cases[][2] = {
        {"[]", "a member for each profile"},
        {"{\"a\": {}, \"a\": {}}", "duplicate"},
        {"{\"a b\": {}}", "a name has 1 to 64"},
        {"{\"a\": null}", "profile 'a': it must be an object"},
        {"{\"a\": {\"limit\": {}}}", "'limits'"},
        {"{\"a\": {\"limits\": {\"memory_mib\": 257}}}", "ceiling of 256"},
        {"{\"a\": {\"sandbox\": {\"workdir\": \"here\"}}}", "sandbox.workdir must be"},
        {"{\"a\": {\"sandbox\": {\"profile\": \"b\"}}}", "cannot name another"},
        {"{\"a\": {\"locked\": [\"limits.memory\"]}}", "'limits.memory_mib'"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct profiles *profiles = NULL;
        struct error error;
        assert_true(parse(cases[i][0], &profiles, &error) < 0);
        assert_contains(error.message, cases[i][1]);
    }
}

/* Returns the field that is refused, or "". */
static const char *refused(const char *text, const char *record)
{
    static struct problem problem;
    problem_release(&problem);
    CLEANUP(profiles_close_at) struct profiles *profiles = NULL;
    AUTO_JOB struct job job = {0};
    struct error error;
    const struct profile *profile;
    assert_int_equal(parse(text, &profiles, &error), 0);
    assert_true(job_parse(slice_of(record), &(struct source){0}, 1000, &job, &problem));
    bool passes = profiles_choose(profiles, &job, &profile, &problem) &&
                  profile_permits(profile, &job, &(struct policy){0}, "usual", &problem);
    return passes ? "" : problem.field;
}

TEST(what_is_locked_but_not_set_stays_at_the_workers_default)
{
    const char *text = "{\"default\": {\"locked\": [\"limits\", \"sandbox.image\"]}}";
    assert_string_equal(refused(text, "{\"code\":\"\",\"limits\":{\"memory_mib\":256}}"), "");
    assert_string_equal(refused(text, "{\"code\":\"\",\"limits\":{\"cpu_ms\":1}}"), "limits.cpu_ms");
    assert_string_equal(refused(text, "{\"code\":\"\",\"sandbox\":{\"image\":\"usual\",\"shm_mib\":1}}"), "");
    assert_string_equal(refused(text, "{\"code\":\"\",\"sandbox\":{\"image\":\"other\"}}"), "sandbox.image");
}

TEST(a_lock_compares_meanings)
{
    const char *text =
        "{\"default\": {\"sandbox\": {\"labels\": [\"b\", \"a=1\"]}, \"locked\": [\"sandbox\"]}}";
    assert_string_equal(refused(text, "{\"code\":\"\",\"sandbox\":{\"labels\":[\"a=1\",\"b\"]}}"), "");
    assert_string_equal(refused(text, "{\"code\":\"\",\"sandbox\":{\"labels\":[]}}"), "sandbox.labels");
}

int main(void)
{
    return run_all_tests();
}
