#include "client/lib/monitor.h"

#include "common/base/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <time.h>

enum {
    MAX_PAUSE_MS = 1000,
    MAX_QUESTION_MS = 3000, /* also about the longest that monitor_destroy() can take */
    ROUNDS_IN_PATIENCE = 4,
};

struct watched_topic {
    rd_kafka_topic_t *handle;
    atomic_int partition_count;
};

struct monitor {
    rd_kafka_t *kafka;
    const struct doorbell *doorbell;
    int pause_ms;
    int question_ms;
    pthread_t thread;
    sem_t stop;
    struct watched_topic topics[MAX_WATCHED_TOPICS];
    atomic_size_t topic_count; /* raised only once the topic is filled in */
    void *task_context;
    monitor_task *_Atomic task;
    _Atomic int64_t now_ms;
    _Atomic int64_t last_answer_ms;
};

/* Returns Kafka's failure to answer. What it says against the topic itself goes to `verdict`. */
static rd_kafka_resp_err_t ask(rd_kafka_t *kafka, struct watched_topic *topic, int timeout_ms,
                               rd_kafka_resp_err_t *verdict)
{
    /* One topic at a time: asked for all that it knows, librdkafka 2.0 may have the broker create them. */
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t failure = rd_kafka_metadata(kafka, false, topic->handle, &metadata, timeout_ms);
    if (failure)
        return failure;
    *verdict = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (!*verdict)
        topic->partition_count = metadata->topics[0].partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static bool ask_about_all(struct monitor *monitor)
{
    size_t answered = 0;
    rd_kafka_resp_err_t verdict;
    while (answered < monitor->topic_count &&
           !ask(monitor->kafka, &monitor->topics[answered], monitor->question_ms, &verdict))
        answered++;
    return answered > 0;
}

/* False when it is time to stop. */
static bool pause_between_rounds(struct monitor *monitor)
{
    struct timeval until = clock_interval((int64_t)clock_monotonic_ms() + monitor->pause_ms);
    return sem_clockwait(&monitor->stop, CLOCK_MONOTONIC,
                         &(struct timespec){until.tv_sec, until.tv_usec * 1000}) < 0;
}

static void *run_rounds(void *argument)
{
    struct monitor *monitor = argument;
    for (double began = clock_monotonic_ms(); pause_between_rounds(monitor); began = clock_monotonic_ms()) {
        bool answered = ask_about_all(monitor);
        monitor_task *task = answered ? atomic_exchange(&monitor->task, NULL) : NULL;
        if (task)
            task(monitor->task_context, monitor->question_ms);
        /* A round takes longer than this only for a task or in a suspended process, which is not Kafka's
         * fault. */
        int64_t took_ms =
            MIN((int64_t)(clock_monotonic_ms() - began), monitor->pause_ms + monitor->question_ms);
        if (answered)
            monitor->last_answer_ms = monitor->now_ms + took_ms;
        monitor->now_ms += took_ms;
        doorbell_ring(monitor->doorbell);
    }
    return NULL;
}

/* Returns an errno. The thread blocks every signal, so that none of the caller's handlers runs on it. */
static int start_thread(struct monitor *monitor)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&monitor->thread, NULL, run_rounds, monitor);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

int monitor_new(rd_kafka_t *kafka, const struct doorbell *doorbell, int64_t patience_ms,
                struct monitor **monitor, struct error *error)
{
    AUTO_FREE struct monitor *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    made->kafka = kafka;
    made->doorbell = doorbell;
    made->pause_ms = (int)MIN(patience_ms / ROUNDS_IN_PATIENCE + 1, MAX_PAUSE_MS);
    made->question_ms = (int)MIN(patience_ms / ROUNDS_IN_PATIENCE + 1, MAX_QUESTION_MS);
    sem_init(&made->stop, false, 0);
    errno = start_thread(made);
    if (errno != 0)
        return error_errno(error, "cannot start a thread");
    *monitor = TAKE_PTR(made);
    return 0;
}

void monitor_destroy(struct monitor *monitor)
{
    if (!monitor)
        return;
    sem_post(&monitor->stop);
    pthread_join(monitor->thread, NULL);
    sem_destroy(&monitor->stop);
    for (size_t i = 0; i < monitor->topic_count; i++)
        rd_kafka_topic_destroy(monitor->topics[i].handle);
    free(monitor);
}

rd_kafka_resp_err_t monitor_add_topic(struct monitor *monitor, const char *name, int timeout_ms)
{
    struct watched_topic *topic = &monitor->topics[monitor->topic_count];
    topic->partition_count = 0;
    topic->handle = rd_kafka_topic_new(monitor->kafka, name, NULL);
    if (!topic->handle)
        return rd_kafka_last_error();

    rd_kafka_resp_err_t verdict = RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t failure = ask(monitor->kafka, topic, timeout_ms, &verdict);
    if (!failure && verdict == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        failure = verdict;
    if (failure)
        rd_kafka_topic_destroy(topic->handle);
    else
        monitor->topic_count++;
    return failure;
}

rd_kafka_resp_err_t monitor_add_known_topic(struct monitor *monitor, const char *name, int partition_count)
{
    struct watched_topic *topic = &monitor->topics[monitor->topic_count];
    topic->partition_count = partition_count;
    topic->handle = rd_kafka_topic_new(monitor->kafka, name, NULL);
    if (!topic->handle)
        return rd_kafka_last_error();
    monitor->topic_count++;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void monitor_run_once(struct monitor *monitor, monitor_task *task, void *context)
{
    monitor->task_context = context;
    monitor->task = task;
}

int monitor_partition_count(const struct monitor *monitor, size_t topic)
{
    return monitor->topics[topic].partition_count;
}

int64_t monitor_now_ms(const struct monitor *monitor)
{
    return monitor->now_ms;
}

int64_t monitor_last_answer_ms(const struct monitor *monitor)
{
    return monitor->last_answer_ms;
}
