#include "dispatcher/flows/flow_key.h"
#include "tests/unit/unit.h"

#include "common/base/cleanup.h"
#include "common/protocol/job.h"

#include <stdio.h>

static bool share_a_flow(const char *first, const char *second)
{
    return strcmp(flow_key_of(slice_of(first)).name, flow_key_of(slice_of(second)).name) == 0;
}

TEST(a_sessions_jobs_share_a_flow_however_they_are_written)
{
    static const char *const spellings[] = {
        "{\"op\":\"session.create\",\"session\":\"s\\u00e9\",\"sandbox\":{\"labels\":[\"gpu\"]}}",
        "\xEF\xBB\xBF { \"code\" : \"\\\"session\\\":\\\"x\\\"\" ,\r\n \"session\" : \"s\xC3\xA9\" }",
        "{\"\\u0073ession\":\"s\xC3\xA9\",\"tenant\":\"default\",\"language\":\"c\"}",
        "{\"session\":\"other\",\"meta\":{\"session\":\"x\",\"tenant\":\"y\"},\"session\":\"s\xC3\xA9\"}",
        "{\"tenant\":null,\"op\":\"process.read\",\"session\":\"s\xC3\xA9\"}",
    };
    for (size_t i = 0; i < LENGTH_OF(spellings); i++)
        assert_true(share_a_flow("{\"session\":\"s\xC3\xA9\"}", spellings[i]));
    assert_true(share_a_flow("{\"session\":\"\\ud800\"}", "{\"session\":\"\xEF\xBF\xBD\"}"));
}

TEST(a_reuse_key_has_the_flow_of_the_session_that_it_names)
{
    char name[DERIVED_NAME_SIZE], job[128];
    session_of_reuse_key(slice_of("key"), name);
    snprintf(job, sizeof job, "{\"session\":\"%s\",\"command\":\"true\"}", name);
    assert_true(share_a_flow("{\"op\":\"session.create\",\"reuse_key\":\"key\"}", job));
}

TEST(stateless_jobs_share_a_flow_unless_their_needs_differ)
{
    const char *plain = "{\"code\":\"1\",\"limits\":{\"memory_mib\":300}}";
    assert_true(share_a_flow(plain, "{\"code\":\"2\",\"id\":7,\"batch\":\"b\",\"files\":[{\"text\":\"\"}],"
                                    "\"sandbox\":{\"env\":{\"A\":\"1\"}},\"limits\":{\"memory_mib\":400}}"));
    assert_true(share_a_flow("{\"sandbox\":{\"volumes\":[{\"name\":\"v\",\"subpath\":\"a\"}]}}",
                             "{\"sandbox\":{\"volumes\":[{\"name\":\"v\",\"subpath\":\"b\"}]}}"));
    static const char *const differences[] = {
        "\"tenant\":\"t\"",
        "\"session\":\"s\"",
        "\"language\":\"c\"",
        "\"limits\":{\"memory_mib\":4096}",
        "\"sandbox\":{\"labels\":[\"a\"]}",
        "\"sandbox\":{\"image\":\"a\"}",
        "\"sandbox\":{\"profile\":\"a\"}",
        "\"sandbox\":{\"gpus\":[0]}",
        "\"sandbox\":{\"network\":{\"allow\":[]}}",
        "\"sandbox\":{\"volumes\":[{\"name\":\"a\"}]}",
        "\"compare\":{\"checker\":{\"language\":\"c\"}}",
        "\"files\":[{\"text\":\"\"},{\"url\":\"\"}]",
        "\"cases\":[{\"stdin_blob\":\"\"}]",
    };
    for (size_t i = 0; i < LENGTH_OF(differences); i++) {
        char job[256];
        snprintf(job, sizeof job, "%.*s,%s}", (int)strlen(plain) - 1, plain, differences[i]);
        assert_false(share_a_flow(plain, job));
    }
    assert_false(share_a_flow("{\"session\":\"s\"}", "{\"op\":\"blob.get\",\"session\":\"s\"}"));
}

/* Redis holds these names across releases. A change to any of them needs a migration. */
TEST(the_names_never_change)
{
    static const struct {
        const char *record, *name;
    } known[] = {
        {NULL, "98d48645e9aec0b3:d767df71d7e59883"},
        {"{\"tenant\":\"t\",\"code\":\"cut", "08c7c907b56a0254:b043bf2665406a48"},
        {"{\"command\":\"true\",\"session\":\"s\"}", "98d48645e9aec0b3:08d9c907b57a2887"},
        {"{\"op\":\"session.create\",\"reuse_key\":\"k\"}", "98d48645e9aec0b3:2decf484d30c91ae"},
        {"{\"op\":\"run\",\"code\":\"\",\"language\":\"c\",\"limits\":{\"memory_mib\":64},"
         "\"files\":[{\"blob\":\"b\"}],\"cases\":[{\"expected_blob\":\"b\"}],"
         "\"compare\":{\"checker\":{\"language\":\"c\"}},\"sandbox\":{\"profile\":\"p\",\"image\":\"i\","
         "\"labels\":[\"l\"],\"gpus\":\"all\",\"network\":\"full\",\"volumes\":[{\"name\":\"v\"}]}}",
         "98d48645e9aec0b3:1cf3a39c3b31cd22"},
    };
    for (size_t i = 0; i < LENGTH_OF(known); i++)
        assert_string_equal(flow_key_of(slice_of(known[i].record)).name, known[i].name);
}

int main(void)
{
    return run_all_tests();
}
