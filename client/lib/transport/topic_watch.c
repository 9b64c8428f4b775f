#include "client/lib/transport/topic_watch.h"

#include "client/lib/kafka/sync_kafka.h"
#include "common/base/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <time.h>

enum {
    MAX_PAUSE_MS = 1000,
    MAX_REQUEST_MS = 3000, /* also about the longest that topic_watch_destroy() can take */
    ROUNDS_PER_TIMEOUT = 4,
};

struct watched_topic {
    rd_kafka_topic_t *handle;
    atomic_int partition_count;
};

struct topic_watch {
    rd_kafka_t *kafka;
    const struct poll_set *poll_set;
    int pause_ms;
    int request_ms;
    pthread_t thread;
    sem_t stop;
    struct watched_topic topics[MAX_WATCHED_TOPICS];
    atomic_size_t topic_count; /* raised only once the topic is filled in */
    void *task_context;
    topic_watch_task *_Atomic task;
    _Atomic int64_t now_ms;
    _Atomic int64_t last_answer_ms;
};

/* Returns whether Kafka answered any request. */
static bool refresh_topics(struct topic_watch *watch)
{
    size_t answered = 0;
    for (; answered < watch->topic_count; answered++) {
        struct watched_topic *topic = &watch->topics[answered];
        int count = topic->partition_count;
        rd_kafka_resp_err_t ignored;
        if (request_partition_count(watch->kafka, topic->handle, watch->request_ms, &count, &ignored))
            break;
        topic->partition_count = count;
    }
    return answered > 0;
}

/* Returns false when the thread must stop. */
static bool pause_between_rounds(struct topic_watch *watch)
{
    struct timeval until = clock_interval((int64_t)clock_monotonic_ms() + watch->pause_ms);
    return sem_clockwait(&watch->stop, CLOCK_MONOTONIC,
                         &(struct timespec){until.tv_sec, until.tv_usec * 1000}) < 0;
}

static void *run_rounds(void *argument)
{
    struct topic_watch *watch = argument;
    for (double began = clock_monotonic_ms(); pause_between_rounds(watch); began = clock_monotonic_ms()) {
        bool answered = refresh_topics(watch);
        topic_watch_task *task = answered ? atomic_exchange(&watch->task, NULL) : NULL;
        if (task)
            task(watch->task_context, watch->request_ms);
        /* Only a task or a suspended process makes a round longer, and neither is Kafka's fault. */
        int64_t took_ms = MIN((int64_t)(clock_monotonic_ms() - began), watch->pause_ms + watch->request_ms);
        if (answered)
            watch->last_answer_ms = watch->now_ms + took_ms;
        watch->now_ms += took_ms;
        poll_set_wake(watch->poll_set);
    }
    return NULL;
}

/* Returns an errno. The thread blocks every signal, so that none of the caller's handlers runs on it. */
static int start_thread(struct topic_watch *watch)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&watch->thread, NULL, run_rounds, watch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}

int topic_watch_new(rd_kafka_t *kafka, const struct poll_set *poll_set, int64_t timeout_ms,
                    struct topic_watch **watch, struct error *error)
{
    AUTO_FREE struct topic_watch *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    made->kafka = kafka;
    made->poll_set = poll_set;
    made->pause_ms = (int)MIN(timeout_ms / ROUNDS_PER_TIMEOUT + 1, MAX_PAUSE_MS);
    made->request_ms = (int)MIN(timeout_ms / ROUNDS_PER_TIMEOUT + 1, MAX_REQUEST_MS);
    sem_init(&made->stop, false, 0);
    errno = start_thread(made);
    if (errno != 0)
        return error_errno(error, "cannot start a thread");
    *watch = TAKE_PTR(made);
    return 0;
}

void topic_watch_destroy(struct topic_watch *watch)
{
    if (!watch)
        return;
    sem_post(&watch->stop);
    pthread_join(watch->thread, NULL);
    sem_destroy(&watch->stop);
    for (size_t i = 0; i < watch->topic_count; i++)
        rd_kafka_topic_destroy(watch->topics[i].handle);
    free(watch);
}

rd_kafka_resp_err_t topic_watch_add(struct topic_watch *watch, const char *name, int partition_count,
                                    int timeout_ms)
{
    rd_kafka_topic_t *handle = rd_kafka_topic_new(watch->kafka, name, NULL);
    if (!handle)
        return rd_kafka_last_error();
    if (partition_count < 0) {
        rd_kafka_resp_err_t topic_error;
        rd_kafka_resp_err_t failure =
            request_partition_count(watch->kafka, handle, timeout_ms, &partition_count, &topic_error);
        if (failure || topic_error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            rd_kafka_topic_destroy(handle);
            return failure ? failure : topic_error;
        }
    }
    watch->topics[watch->topic_count] = (struct watched_topic){handle, MAX(partition_count, 0)};
    watch->topic_count++;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void topic_watch_run_once(struct topic_watch *watch, topic_watch_task *task, void *context)
{
    watch->task_context = context;
    watch->task = task;
}

int topic_watch_partition_count(const struct topic_watch *watch, size_t topic)
{
    return watch->topics[topic].partition_count;
}

int64_t topic_watch_now_ms(const struct topic_watch *watch)
{
    return watch->now_ms;
}

int64_t topic_watch_last_answer_ms(const struct topic_watch *watch)
{
    return watch->last_answer_ms;
}
