#include "common/json/text.h"
#include "common/protocol/needs.h"
#include "common/protocol/refusal.h"
#include "common/protocol/session_key.h"
#include "common/protocol/validation/parse.h"
#include "tests/unit/unit.h"

static struct source source = {
    .topic = "sandq.jobs", .partition = 3, .offset = 17, .timestamp = 1767323045660};
static struct job job;
static struct problem problem;

static bool parse(const char *text)
{
    job_release(&job);
    problem_release(&problem);
    return job_parse(slice_of(text), &source, 100000, &job, &problem);
}

TEST(the_op_follows_from_the_fields)
{
    assert_true(parse("{\"code\":\"1\"}"));
    assert_string_equal(job.op->name, "run");
    assert_true(parse("{\"argv\":[\"ls\"],\"code\":null,\"op\":null}"));
    assert_string_equal(job.op->name, "exec");
    assert_false(parse("{\"session\":\"a\"}"));
    assert_string_equal(problem.field, "op");
}

TEST(an_unknown_field_is_named_with_the_nearest_known_one)
{
    assert_false(parse("{\"code\":\"1\",\"files\":[{\"path\":\"a\",\"contents\":\"\"}]}"));
    assert_int_equal(problem.code, PROBLEM_INVALID_JOB);
    assert_string_equal(problem.field, "files.0.contents");
    assert_contains(problem.message, "'content'");
    assert_false(parse("{\"comand\":\"ls\"}"));
    assert_contains(problem.message, "'command'");
}

TEST(a_later_version_is_not_blamed_for_its_fields)
{
    assert_false(parse("{\"novel\":1,\"v\":2,\"op\":\"novel\"}"));
    assert_int_equal(problem.code, PROBLEM_UNSUPPORTED_VERSION);
}

TEST(ids_and_meta_keep_the_numbers_that_were_written)
{
    assert_true(parse("{\"code\":\"\", \"id\": 123456789012345678901234567890, \"meta\": {\"a\": [0.1, "
                      "1e400, 18446744073709551616]}}"));
    assert_string_equal(job.id_json.data, "123456789012345678901234567890");
    assert_string_equal(job.meta_json.data, "{\"a\":[0.1,1e400,18446744073709551616]}");
}

TEST(a_lone_surrogate_reads_as_a_replacement_mark)
{
    assert_true(parse("{\"code\":\"\\ud800 \\ud83d\\ude00 \\\\ud800\",\"meta\":{\"\\u0000\":\"\\udc00\"}}"));
    assert_string_equal(json_string_value(job_field(&job, "code")), "\xEF\xBF\xBD \xF0\x9F\x98\x80 \\ud800");
    assert_string_equal(job.meta_json.data, "{\"\\u0000\":\"\\ufffd\"}");
}

TEST(a_broken_record_still_says_whose_it_is)
{
    assert_false(parse("{\"id\":7,\"meta\":[1, 2],\"batch\":\"b\",\"code\":\"cut sh"));
    assert_int_equal(problem.code, PROBLEM_INVALID_JSON);
    assert_string_equal(job.id_json.data, "7");
    assert_string_equal(job.meta_json.data, "[1,2]");
    assert_slice_is(job.batch, "b");

    assert_false(parse("{\"id\":\"a\",\"meta\":[1, 2"));
    assert_int_equal(job.meta_json.size, 0);
}

TEST(nesting_has_a_bound)
{
    for (int depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_append_text(&text, "{\"code\":\"[[[\",\"meta\":");
        for (int i = 0; i < 2 * (depth - 1); i++)
            buffer_append_text(&text, i < depth - 1 ? "[" : "]");
        buffer_append_text(&text, "}");
        assert_int_equal(parse(text.data), depth == JSON_MAX_DEPTH);
    }
    assert_contains(problem.message, "256 levels");
    assert_int_equal(job.meta_json.size, 0);
}

/* Clients keep these, so they must be the same in every release. */
TEST(derived_names_never_change)
{
    assert_true(parse("{\"op\":\"session.create\"}"));
    assert_string_equal(job.id.data, "182b5b68-cf32-5191-aba6-1623c51c049b");
    assert_string_equal(job.session.data, "4eceebe7-449b-55f1-9259-7b4c5d8ecd50");
    assert_true(parse("{\"op\":\"session.create\",\"reuse_key\":\"k\"}"));
    assert_string_equal(job.session.data, "fc2cc5dc-15ef-569f-9ea6-0afbb8c1de85");
}

TEST(limits_are_read_as_integers_and_judged_against_ceilings)
{
    assert_true(parse("{\"code\":\"\",\"limits\":{\"timeout_ms\":5000.0,\"cpus\":0.25,\"pids\":1e30}}"));
    assert_int_equal(job.limits.of[LIMIT_TIMEOUT_MS], 5000);
    assert_int_equal(job.limits.of[LIMIT_CPUS], 250);

    struct limits ceilings = {{5000, LIMIT_UNSET, 64, 1000, 4096, 1024, 1024, 5000, 64}};
    assert_false(limits_within(&job.limits, &ceilings, &problem));
    assert_string_equal(problem.field, "limits.pids");
    assert_int_equal(limits_default(&ceilings).of[LIMIT_MEMORY_MIB], 64);
    assert_int_equal(limits_default(&ceilings).of[LIMIT_PIDS], 128);
}

TEST(users_text_cannot_forge_another_tenants_key_or_a_need)
{
    char key[SESSION_KEY_SIZE];
    assert_true(
        parse("{\"code\":\"\",\"tenant\":\"a/b\",\"session\":\"c:\\u0000 %\",\"language\":\"Py x\"}"));
    session_key_of(&job, key);
    assert_string_equal(key, "a%2Fb/c%3A%00%20%25");
    AUTO_BUFFER struct buffer needs = {0};
    needs_of_job(&job, &needs);
    assert_string_equal(needs.data, "language:py%20x");
}

TEST(a_sandboxs_needs_do_not_depend_on_how_they_were_written)
{
    const char *const jobs[] = {
        "{\"code\":\"\",\"sandbox\":{\"image\":\"a/"
        "b:1\",\"labels\":{\"z\":\"1\",\"a\":\"2\"},\"gpus\":[1,0]}}",
        "{\"code\":\"\",\"sandbox\":{\"gpus\":[\"0\",1.0,1],\"labels\":[\"a=2\",\"z=1\"],\"image\":\"a/"
        "b:1\"}}",
    };
    for (size_t i = 0; i < LENGTH_OF(jobs); i++) {
        assert_true(parse(jobs[i]));
        AUTO_BUFFER struct buffer needs = {0};
        needs_of_job(&job, &needs);
        assert_string_equal(needs.data, "knows:language:python image:a/b:1 label:a=2 label:z=1 gpu:0 gpu:1");
    }
}

TEST(only_session_create_starts_an_ended_session_afresh)
{
    assert_true(parse("{\"code\":\"\",\"session\":\"a\"}"));
    assert_int_equal(refusal_without_session(&job, REFUSAL_NONE), REFUSAL_NONE);
    assert_int_equal(refusal_without_session(&job, REFUSAL_SESSION_LOST), REFUSAL_SESSION_LOST);
    assert_true(parse("{\"code\":\"\",\"session\":\"a\",\"create\":false}"));
    assert_int_equal(refusal_without_session(&job, REFUSAL_NONE), REFUSAL_NOT_FOUND);
    assert_true(parse("{\"op\":\"session.create\",\"session\":\"a\"}"));
    assert_int_equal(refusal_without_session(&job, REFUSAL_SESSION_LOST), REFUSAL_NONE);
    assert_true(parse("{\"op\":\"session.kill\",\"session\":\"a\"}"));
    assert_int_equal(refusal_without_session(&job, REFUSAL_SESSION_LOST), REFUSAL_ALREADY_GONE);
}

int main(void)
{
    return run_all_tests();
}
