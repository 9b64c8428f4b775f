/* librdkafka's mock cluster stands in for Kafka, and eventfd() fails on demand, so that no thread can start.
 */
#include "common/base/clock.h"
#include "dispatcher/partition/end_finder.h"
#include "tests/unit/unit.h"

#include <librdkafka/rdkafka_mock.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

enum {
    TIMEOUT_MS = 60000,
};

static int failures_left;
static size_t ends_found;

int eventfd(unsigned count, int flags)
{
    if (failures_left == 0)
        return (int)syscall(SYS_eventfd2, count, flags);
    failures_left--;
    errno = EMFILE;
    return -1;
}

static void ignore(UNUSED void *context)
{
}

static void on_found(UNUSED void *context, struct resp_array list)
{
    ends_found = list.count / 2;
    resp_release(&list);
}

static bool has_bad_producer(struct broker *broker)
{
    char reason[64];
    bool is_bad = rd_kafka_fatal_error(broker_lend(broker), reason, sizeof reason);
    broker_give_back(broker);
    return is_bad;
}

#define RUN_UNTIL(base, condition)                                          \
    for (double deadline = clock_monotonic_ms() + TIMEOUT_MS; !(condition); \
         event_base_loop(base, EVLOOP_ONCE))                                \
    assert_true(clock_monotonic_ms() < deadline)

TEST(a_bad_producer_is_replaced_after_a_query_found_no_thread)
{
    struct error error;
    rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, NULL, NULL, 0);
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(host, 1);
    AUTO_SETTINGS struct settings settings = {0};
    settings_set(&settings, PROGRAM_DISPATCHER, "kafka", rd_kafka_mock_cluster_bootstraps(cluster), &error);
    assert_int_equal(settings_complete(&settings, PROGRAM_DISPATCHER, &error), 0);
    struct cluster_member member = {.base = loop_new(), .settings = &settings};
    topic_names_init(&member.topics, settings.namespace);
    for (int i = 0; i < TOPIC_COUNT; i++)
        rd_kafka_mock_topic_create(cluster, member.topics.of[i], 1, 1);
    rd_kafka_mock_topic_create(cluster, member.topics.inboxes, 1, 1);
    static const struct broker_hooks hooks = {.up = ignore, .out_of_reach = ignore};
    assert_int_equal(broker_new(member.base, &settings, &hooks, NULL, &member.broker, &error), 0);
    RUN_UNTIL(member.base, broker_is_worth_asking(member.broker));

    struct end_finder *finder = end_finder_new(&member);
    failures_left = 1;
    end_finder_query(finder, AS_OF_NOW, on_found, NULL);
    RUN_UNTIL(member.base, ends_found == JOB_TOPIC_COUNT);
    assert_int_equal(failures_left, 0);

    rd_kafka_test_fatal_error(broker_lend(member.broker), RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
                              "injected");
    broker_give_back(member.broker);
    assert_true(has_bad_producer(member.broker));
    RUN_UNTIL(member.base, !has_bad_producer(member.broker));

    end_finder_destroy(finder);
    broker_destroy(member.broker);
    event_base_free(member.base);
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(host);
}

int main(void)
{
    return run_all_tests();
}
