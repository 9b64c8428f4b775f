#include "common/base/cleanup.h"
#include "tests/unit/unit.h"
#include "worker/executor/descriptor_budget.h"

static const struct settings usual = {
    .runtime = "native", .slots = 4, .max_sessions = 1000, .prewarm = 2, .allow_install = true};

static struct descriptor_budget plan(const struct settings *settings, int64_t available)
{
    struct descriptor_budget budget = {0};
    assert_true(descriptor_budget_plan(settings, available, &budget) <= available);
    return budget;
}

TEST(a_high_limit_lowers_no_setting)
{
    const int64_t limits[] = {4000, 524288, INT32_MAX};
    for (size_t i = 0; i < LENGTH_OF(limits); i++) {
        struct descriptor_budget budget = plan(&usual, limits[i]);
        assert_int_equal(budget.slots, 4);
        assert_int_equal(budget.sessions, 1000);
        assert_int_equal(budget.spares, 2);
    }
}

TEST(what_is_switched_off_leaves_its_part_to_the_rest)
{
    struct settings serving = usual;
    serving.endpoints = "127.0.0.1:0";
    assert_int_equal(plan(&usual, 200).shares[SHARE_ENDPOINTS], 0);
    assert_true(plan(&serving, 200).shares[SHARE_ENDPOINTS] > 8);
    assert_true(plan(&serving, 200).sessions < plan(&usual, 200).sessions);
}

TEST(an_engines_sandboxes_take_more)
{
    struct settings docker = usual;
    docker.runtime = "docker";
    assert_true(plan(&docker, 200).sessions * 5 < plan(&usual, 200).sessions);
}

TEST(the_least_that_is_named_is_enough_for_one_of_each)
{
    struct descriptor_budget budget = {0};
    int64_t least = descriptor_budget_plan(&usual, 0, &budget);
    assert_int_equal(budget.slots, 0);
    budget = plan(&usual, least);
    assert_int_equal(budget.slots, 1);
    assert_int_equal(budget.sessions, 1);
}

int main(void)
{
    return run_all_tests();
}
