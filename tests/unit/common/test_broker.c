/* librdkafka's mock cluster stands in for Kafka here, as no real broker can be told to fail in this way. */
#include "common/base/clock.h"
#include "common/member/broker.h"
#include "tests/unit/unit.h"

#include <librdkafka/rdkafka_mock.h>

enum {
    PRODUCE_REQUEST = 0,
    TIMEOUT_SECONDS = 120,
};

static struct event_base *base;
static rd_kafka_resp_err_t reported;

static void stop_loop(UNUSED void *context)
{
    event_base_loopbreak(base);
}

static int64_t now_ms(UNUSED void *context)
{
    return clock_wall_ms();
}

static void on_report(UNUSED struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    reported = failure;
    stop_loop(NULL);
}

static void run_loop(void)
{
    event_base_loopexit(base, &(struct timeval){.tv_sec = TIMEOUT_SECONDS});
    event_base_dispatch(base);
    assert_true(event_base_got_break(base));
}

TEST(a_record_that_gets_nowhere_while_kafka_answers_comes_back_and_the_next_goes_through)
{
    struct error error;
    rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, NULL, NULL, 0);
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(host, 1);
    AUTO_SETTINGS struct settings settings = {0};
    settings_set(&settings, PROGRAM_WORKER, "kafka", rd_kafka_mock_cluster_bootstraps(cluster), &error);
    settings_set(&settings, PROGRAM_WORKER, "lease-ms", "1000", &error);
    assert_int_equal(settings_complete(&settings, PROGRAM_WORKER, &error), 0);
    struct topic_names topics;
    topic_names_init(&topics, settings.namespace);
    for (int i = 0; i < TOPIC_COUNT; i++)
        rd_kafka_mock_topic_create(cluster, topics.of[i], 1, 1);
    rd_kafka_mock_topic_create(cluster, topics.inboxes, 1, 1);

    base = loop_new();
    static const struct broker_hooks hooks = {stop_loop, stop_loop, now_ms};
    struct broker *broker;
    assert_int_equal(broker_new(base, &settings, &hooks, NULL, &broker, &error), 0);
    while (broker_check_health(broker, &error) < 0)
        run_loop();

    for (int i = 0; i < 10 * TIMEOUT_SECONDS; i++)
        rd_kafka_mock_push_request_errors(cluster, PRODUCE_REQUEST, 1, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS);
    struct outgoing_record record = {.topic = topics.of[TOPIC_RESULTS],
                                     .content.value = slice_of("a result")};
    struct delivery delivery = {.report = on_report};
    broker_produce(broker, &record, &delivery);
    while (!reported)
        run_loop();
    assert_true(broker_is_out_of_reach(broker));

    rd_kafka_mock_clear_request_errors(cluster, PRODUCE_REQUEST);
    broker_produce(broker, &record, &delivery);
    while (reported || broker_is_out_of_reach(broker))
        run_loop();

    broker_destroy(broker);
    event_base_free(base);
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(host);
}

int main(void)
{
    return run_all_tests();
}
