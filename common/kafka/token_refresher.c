#include "common/kafka/token_refresher.h"

#include "common/base/clock.h"
#include "common/kafka/token.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

enum {
    READ_EVERY_MS = 500,
    MAX_EXTENSIONS = 32,
};

/* librdkafka refuses a token that has expired by this machine's clock, though the broker's may differ. */
static const int64_t stated_life_ms = INT64_C(365) * 24 * 3600 * 1000;

/* It borrows nothing from the settings, since a handle that is slow to close may outlive them. */
struct token_refresher {
    char *path;
    char *extension_text;
    const char *extensions[2 * MAX_EXTENSIONS]; /* names and values in turn, within `extension_text` */
    size_t extension_size;

    rd_kafka_t *handle;
    pthread_t thread;
    bool is_running; /* from then on, the handle owns this struct */
    sem_t stop;
};

void token_refresher_free(struct token_refresher *refresher)
{
    sem_destroy(&refresher->stop);
    free(refresher->path);
    free(refresher->extension_text);
    free(refresher);
}

static rd_kafka_resp_err_t set_token(struct token_refresher *refresher, const struct buffer *token)
{
    char reason[1]; /* it may quote the token */
    struct token_claims claims = token_claims_of(buffer_slice(token));
    return rd_kafka_oauthbearer_set_token(refresher->handle, token->data, clock_wall_ms() + stated_life_ms,
                                          claims.principal, refresher->extensions, refresher->extension_size,
                                          reason, sizeof reason);
}

static bool is_stopped_after_pause(struct token_refresher *refresher)
{
    int64_t until_ms = (int64_t)clock_monotonic_ms() + READ_EVERY_MS;
    const struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
    return sem_clockwait(&refresher->stop, CLOCK_MONOTONIC, &until) == 0;
}

/*
 * While the file has no token, this gives the last one that any handle has read from it, so that a handle
 * which is opened meanwhile works too. It never waits for the lock, which a fork() may have left taken.
 */
static bool read_or_recall(const char *path, struct buffer *token)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct buffer last_path, last_token;

    struct error ignored; /* kafka_security_check() reports the cause */
    bool has_read = token_read(token, path, &ignored) == 0;
    if (pthread_mutex_trylock(&lock) != 0)
        return has_read;
    if (has_read) {
        buffer_release(&last_path);
        buffer_release(&last_token);
        buffer_append_text(&last_path, path);
        buffer_append(&last_token, token->data, token->size);
    } else if (slice_is(buffer_slice(&last_path), path)) {
        buffer_append(token, last_token.data, last_token.size);
    }
    pthread_mutex_unlock(&lock);
    return token->size > 0;
}

static void *follow_file(void *context)
{
    struct token_refresher *refresher = context;
    AUTO_BUFFER struct buffer current = {0};
    do {
        AUTO_BUFFER struct buffer token = {0};
        if (read_or_recall(refresher->path, &token) &&
            !slice_equal(buffer_slice(&token), buffer_slice(&current)) && !set_token(refresher, &token)) {
            buffer_release(&current);
            current = buffer_take(&token);
        }
    } while (!is_stopped_after_pause(refresher));
    return NULL;
}

static rd_kafka_resp_err_t on_destroy(UNUSED rd_kafka_t *kafka, void *context)
{
    struct token_refresher *refresher = context;
    if (refresher->is_running) {
        sem_post(&refresher->stop);
        pthread_join(refresher->thread, NULL);
        token_refresher_free(refresher);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *kafka, UNUSED const rd_kafka_conf_t *conf, void *refresher,
                                  UNUSED char *reason, UNUSED size_t reason_size)
{
    return rd_kafka_interceptor_add_on_destroy(kafka, "sandq-token", on_destroy, refresher);
}

/* RFC 7628 allows only letters in a name, and reserves "auth". */
static bool is_valid_extension(const char *name, const char *value)
{
    for (const char *at = value; at && *at; at++)
        if (*at < ' ' || *at > '~')
            return false;
    return value && *name && strcmp(name, "auth") != 0 &&
           name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '\0';
}

/* librdkafka applies this property only to the tokens that it fetches itself. */
static int parse_extensions(struct token_refresher *refresher, const char *list, struct error *error)
{
    char *rest = refresher->extension_text = strdup(list ?: "");
    if (!rest)
        return error_no_memory(error);
    while (rest && *rest) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, "=");
        name += strspn(name, " ");
        if (!is_valid_extension(name, value) || refresher->extension_size == LENGTH_OF(refresher->extensions))
            return error_set(error, EINVAL,
                             "kafka-property: " EXTENSIONS_PROPERTY " takes up to %d pairs NAME=VALUE, with "
                             "only letters in a name",
                             MAX_EXTENSIONS);
        refresher->extensions[refresher->extension_size++] = name;
        refresher->extensions[refresher->extension_size++] = value;
    }
    return 0;
}

int token_refresher_new(const char *path, const char *extensions, rd_kafka_conf_t *conf,
                        struct token_refresher **refresher, struct error *error)
{
    CLEANUP(token_refresher_free_at) struct token_refresher *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    sem_init(&made->stop, 0, 0);
    made->path = strdup(path);
    if (!made->path || rd_kafka_conf_interceptor_add_on_new(conf, "sandq-token", on_new, made))
        return error_no_memory(error);
    if (parse_extensions(made, extensions, error) < 0)
        return -error->number;

    /* librdkafka's own request for a token goes to this queue, where no caller meets it. */
    rd_kafka_conf_enable_sasl_queue(conf, true);
    *refresher = TAKE_PTR(made);
    return 0;
}

int token_refresher_start(struct token_refresher **refresher, rd_kafka_t *handle, struct error *error)
{
    (*refresher)->handle = handle;

    /* The thread inherits the mask, which leaves signals to the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&(*refresher)->thread, NULL, follow_file, *refresher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (number != 0)
        return error_set(error, number, "cannot start a thread to read kafka-token-file");
    TAKE_PTR(*refresher)->is_running = true;
    return 0;
}
