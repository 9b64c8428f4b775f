#include "common/kafka/topic_plan.h"
#include "tests/unit/unit.h"

/* A broker's rules. They cover the replicas, which a test's single broker cannot. */
struct rules {
    int64_t brokers, least_replicas;
    bool forbids_in_sync, requires_in_sync, forbids_size;
    rd_kafka_resp_err_t refusal, answer_to_trials;
    int requests, creations;
};

static rd_kafka_resp_err_t answer(void *context, const struct topic_plan *plan, bool is_trial)
{
    struct rules *rules = context;
    rules->requests++;
    if (is_trial && rules->answer_to_trials)
        return rules->answer_to_trials;
    if (plan->of[PLAN_REPLICAS] > rules->brokers)
        return RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
    bool has_in_sync = plan->of[PLAN_IN_SYNC_REPLICAS] != BROKERS_DEFAULT;
    if ((has_in_sync ? rules->forbids_in_sync : rules->requires_in_sync) ||
        (rules->forbids_size && plan->of[PLAN_MESSAGE_BYTES] != BROKERS_DEFAULT) ||
        (rules->least_replicas && plan->of[PLAN_REPLICAS] < rules->least_replicas))
        return rules->refusal ?: RD_KAFKA_RESP_ERR_POLICY_VIOLATION;
    rules->creations += !is_trial;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static struct topic_search search_under(struct rules *rules, int64_t chosen_replicas,
                                        rd_kafka_resp_err_t expected)
{
    const struct settings settings = {
        .partitions = 4, .max_record_bytes = 1000000, .replication_factor = chosen_replicas};
    struct topic_search search = {&settings, answer, rules, topic_plan_wanted(&settings), {{0}}};
    assert_int_equal(topic_plan_create(&search), expected);
    assert_int_equal(rules->creations, !expected);
    search.settings = NULL;
    return search;
}

TEST(a_small_cluster_costs_no_trials_and_has_refused_nothing)
{
    struct rules rules = {.brokers = 1};
    struct topic_search search = search_under(&rules, 0, 0);
    assert_int_equal(rules.requests, 3);
    assert_memory_equal(&search.wanted, &search.created, sizeof search.wanted);
}

TEST(a_refused_property_costs_no_replica_and_no_other_property)
{
    const rd_kafka_resp_err_t refusals[] = {RD_KAFKA_RESP_ERR_POLICY_VIOLATION,
                                            RD_KAFKA_RESP_ERR_INVALID_CONFIG,
                                            RD_KAFKA_RESP_ERR_INVALID_REQUEST, RD_KAFKA_RESP_ERR_UNKNOWN};
    for (size_t i = 0; i < LENGTH_OF(refusals); i++) {
        struct rules rules = {.brokers = 3, .forbids_in_sync = true, .refusal = refusals[i]};
        struct topic_search search = search_under(&rules, 0, 0);
        search.wanted.of[PLAN_IN_SYNC_REPLICAS] = BROKERS_DEFAULT;
        assert_int_equal(search.created.of[PLAN_REPLICAS], 3);
        assert_memory_equal(&search.wanted, &search.created, sizeof search.wanted);
    }
}

TEST(a_policy_may_require_one_property_and_forbid_another)
{
    struct rules rules = {.brokers = 3, .requires_in_sync = true, .forbids_size = true};
    struct topic_search search = search_under(&rules, 0, 0);
    assert_int_equal(search.created.of[PLAN_IN_SYNC_REPLICAS], 2);
    assert_int_equal(search.created.of[PLAN_MESSAGE_BYTES], BROKERS_DEFAULT);
}

TEST(replicas_that_the_operator_chose_give_way_only_to_safe_ones)
{
    struct topic_search search = search_under(&(struct rules){.brokers = 3, .least_replicas = 3}, 1, 0);
    assert_int_equal(search.wanted.of[PLAN_REPLICAS], 1);
    assert_int_equal(search.created.of[PLAN_REPLICAS], 3);
    search_under(&(struct rules){.brokers = 2}, 3, RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR);
}

TEST(an_outage_or_another_creator_ends_the_search_and_weakens_nothing)
{
    const rd_kafka_resp_err_t ends[] = {RD_KAFKA_RESP_ERR__TIMED_OUT, RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS};
    for (size_t i = 0; i < LENGTH_OF(ends); i++) {
        struct rules rules = {.brokers = 3, .forbids_size = true, .answer_to_trials = ends[i]};
        search_under(&rules, 0, ends[i]);
        assert_int_equal(rules.requests, 2);
    }
}

int main(void)
{
    return run_all_tests();
}
