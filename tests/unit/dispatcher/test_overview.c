#include "common/json/text.h"
#include "common/metrics/activity.h"
#include "dispatcher/status/overview.h"
#include "tests/unit/unit.h"

#include <math.h>

static double number_of(const json_t *object, const char *name)
{
    return json_number_value(json_member(object, name));
}

static json_t *overview_from(const char *observation)
{
    struct error error;
    AUTO_JSON json_t *parsed = json_text_parse(slice_of(observation), &error);
    return overview_of(parsed, 100);
}

TEST(percentiles_of_several_members_are_within_a_tenth)
{
    struct activity members[2] = {0}, all = {0};
    for (int ms = 1; ms <= 1000; ms++)
        activity_add(&members[ms > 300], &(struct sample){.status = "ok", .queue_ms = ms});
    for (size_t i = 0; i < LENGTH_OF(members); i++) {
        AUTO_JSON json_t *counts = activity_to_json(&members[i]);
        activity_add_json(&all, counts);
    }
    AUTO_JSON json_t *summary = activity_summary(&all, 10);
    assert_true(number_of(summary, "ok") == 100);
    assert_true(fabs(number_of(summary, "queue_p50_ms") - 500) < 50);
    assert_true(fabs(number_of(summary, "queue_p99_ms") - 990) < 99);
    assert_null(json_member(summary, "run_p50_ms"));
}

TEST(the_history_has_its_gaps_but_not_the_step_that_is_filling)
{
    AUTO_JSON json_t *overview =
        overview_from("{\"now_ms\": 502000, \"history\": [{\"step\": 80, \"ok\": 50, \"backlog\": 7}, "
                      "{\"step\": 99, \"ok\": 120}, {\"step\": 100, \"ok\": 9999}]}");
    const json_t *history = json_member(overview, "history");
    assert_int_equal(json_array_size(history), 20);
    assert_true(number_of(json_array_get(history, 0), "ok") == 10);
    assert_true(number_of(json_array_get(history, 0), "backlog") == 7);
    assert_null(json_member(json_array_get(history, 1), "backlog"));
    assert_true(number_of(json_array_get(history, 19), "at_ms") == 500000);
    assert_true(number_of(json_member(overview, "last_minute"), "ok") == 2);
}

TEST(a_tenant_gets_its_own_latest_failures)
{
    AUTO_JSON json_t *overview = overview_from(
        "{\"failures\": [{\"tenant\": \"a\", \"serial\": 1}, {\"tenant\": \"a\", \"serial\": 2}, "
        "{\"tenant\": \"ab\", \"serial\": 3}]}");
    overview_keep_failures_of(overview, slice_of("a"), 1);
    const json_t *failures = json_member(overview, "failures");
    assert_int_equal(json_array_size(failures), 1);
    assert_true(number_of(json_array_get(failures, 0), "serial") == 2);
}

TEST(a_label_is_cut_between_characters_and_has_no_control_character)
{
    char text[8];
    sample_copy_text(text, sizeof text, BYTES("a\0bé日本"));
    assert_string_equal(text, "a\uFFFDbé");
}

int main(void)
{
    return run_all_tests();
}
