#include "common/base/cleanup.h"
#include "tests/unit/unit.h"
#include "worker/sandbox/memory_policy.h"

#define MIB (INT64_C(1) << 20)

static struct memory_state using_mib(int64_t used)
{
    return (struct memory_state){.bound = 640 * MIB, .used = used * MIB, .sandbox_count = 3};
}

static bool is_short(struct memory_state worker, bool was_short)
{
    return memory_is_short(&worker, was_short);
}

static bool evicts(struct memory_state worker, int64_t tenant_mib, int64_t live_mib, double full_for_ms)
{
    const struct memory_ranking ranking = {&(struct memory_user){"a", 0, NULL}, tenant_mib * MIB,
                                           live_mib * MIB};
    return memory_needs_eviction(&worker, &ranking, full_for_ms, 60000);
}

TEST(the_default_bound_leaves_room_on_any_host)
{
    assert_int_equal(memory_bound_of(0, 10240 * MIB), 8192 * MIB);
    assert_int_equal(memory_bound_of(0, 1024 * MIB), 768 * MIB);
    assert_int_equal(memory_bound_of(0, 256 * MIB), 128 * MIB);
    assert_int_equal(memory_bound_of(300, 10240 * MIB), 300 * MIB);
}

TEST(a_shortage_begins_near_the_bound_and_ends_a_little_lower)
{
    assert_false(is_short(using_mib(559), false));
    assert_true(is_short(using_mib(560), false));
    assert_true(is_short(using_mib(555), true));
    assert_false(is_short(using_mib(549), true));
}

TEST(a_worker_without_a_sandbox_is_never_short)
{
    struct memory_state worker = using_mib(640);
    worker.host = (struct host_memory){1600 * MIB, 0};
    worker.sandbox_count = 0;
    assert_false(is_short(worker, true));
}

TEST(the_victim_is_the_largest_sandbox_of_the_largest_tenant)
{
    struct memory_user users[] = {
        {"many", 30, NULL}, {"one", 80, NULL}, {"many", 40, NULL}, {"", 5, NULL}, {"many", 20, NULL}};
    const struct memory_ranking ranking = memory_rank(users, LENGTH_OF(users));
    assert_string_equal(ranking.victim->tenant, "many");
    assert_int_equal(ranking.victim->bytes, 40);
    assert_int_equal(ranking.tenant_bytes, 90);
    assert_int_equal(ranking.live_bytes, 175);
    assert_null(memory_rank(users, 0).victim);
}

TEST(memory_that_is_being_given_back_costs_no_other_sandbox)
{
    assert_false(evicts(using_mib(599), 500, 599, 0));
    assert_true(evicts(using_mib(600), 500, 600, 0));
    assert_false(evicts(using_mib(620), 400, 500, 100));
    assert_true(evicts(using_mib(620), 400, 500, 2000));
}

TEST(on_a_full_host_the_worker_with_the_largest_tenant_evicts_first)
{
    struct memory_state large = using_mib(400), small = using_mib(20);
    large.host = small.host = (struct host_memory){1600 * MIB, 90 * MIB};
    assert_true(is_short(large, false));
    assert_false(is_short(small, false));
    assert_false(evicts(large, 400, 400, 0));

    large.host.available = small.host.available = 40 * MIB;
    assert_true(evicts(large, 400, 400, 0));
    assert_false(evicts(small, 20, 20, 0));
}

TEST(checks_come_closer_together_as_the_room_shrinks)
{
    struct memory_state worker = using_mib(200);
    assert_int_equal(memory_safe_interval_ms(&worker, 2), 50);
    worker.host = (struct host_memory){1600 * MIB, 130 * MIB};
    assert_int_equal(memory_safe_interval_ms(&worker, 2), 10);
    worker.used = 700 * MIB;
    assert_int_equal(memory_safe_interval_ms(&worker, 2), 0);
}

int main(void)
{
    return run_all_tests();
}
