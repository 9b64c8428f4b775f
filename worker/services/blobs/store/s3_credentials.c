#include "worker/services/blobs/store/s3_credentials.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "worker/services/blobs/store/s3_key_source.h"

#include <poll.h>
#include <pthread.h>

enum {
    REST_MS = 1000, /* between two runs of the command, however many requests want new keys */
    CHECK_EVERY_MS = 10,
};

struct s3_credentials {
    struct s3_key_source source;
    atomic_bool is_closing;

    pthread_mutex_t lock; /* for all that follows */
    struct s3_keys keys;
    int64_t renewal_ms;   /* on the wall clock */
    struct error failure; /* of the last load; its number is 0 if none */
    double next_warning_ms;

    pthread_t thread;
    bool is_running, needs_join;
    uint64_t runs_ended;
    double rests_until_ms;
};

static bool has_good_keys(const struct s3_credentials *credentials)
{
    return clock_wall_ms() < credentials->keys.expires_ms;
}

/* Takes `loaded`. Its failure is NULL on success. */
static void note_load(struct s3_credentials *credentials, struct s3_keys loaded, const struct error *failure)
{
    credentials->failure = failure ? *failure : (struct error){0};
    if (failure && !credentials->is_closing)
        log_warning_throttled(&credentials->next_warning_ms, "cannot renew the S3 credentials: %s%s",
                              failure->message, has_good_keys(credentials) ? "; using the last ones" : "");
    if (failure)
        return;
    s3_keys_release(&credentials->keys);
    credentials->keys = loaded;
    credentials->renewal_ms = s3_keys_renewal_ms(&loaded, clock_wall_ms());
}

static void load_now(struct s3_credentials *credentials)
{
    struct s3_keys loaded = {0};
    struct error error;
    int status = s3_key_source_load(&credentials->source, &credentials->is_closing, &loaded, &error);
    note_load(credentials, loaded, status < 0 ? &error : NULL);
}

static void *run_command(void *context)
{
    struct s3_credentials *credentials = context;
    struct s3_keys loaded = {0};
    struct error error;
    int status = s3_key_source_load(&credentials->source, &credentials->is_closing, &loaded, &error);
    pthread_mutex_lock(&credentials->lock);
    note_load(credentials, loaded, status < 0 ? &error : NULL);
    credentials->is_running = false;
    credentials->runs_ended++;
    credentials->rests_until_ms = clock_monotonic_ms() + REST_MS;
    pthread_mutex_unlock(&credentials->lock);
    return NULL;
}

static void start_command_if_rested(struct s3_credentials *credentials)
{
    if (credentials->is_running || clock_monotonic_ms() < credentials->rests_until_ms)
        return;
    if (credentials->needs_join)
        pthread_join(credentials->thread, NULL);
    int number = pthread_create(&credentials->thread, NULL, run_command, credentials);
    credentials->is_running = credentials->needs_join = number == 0;
    if (number != 0) {
        error_set(&credentials->failure, number, "cannot start a thread for s3-credentials-command");
        credentials->runs_ended++;
    }
}

/* The lock is held on entry and on return, and is let go while it waits. */
static void renew_by_command(struct s3_credentials *credentials, const struct s3_keys *refused,
                             const atomic_bool *stop)
{
    if (has_good_keys(credentials) && !(refused && s3_keys_equal(refused, &credentials->keys))) {
        if (clock_wall_ms() >= credentials->renewal_ms)
            start_command_if_rested(credentials);
        return;
    }
    for (uint64_t runs = credentials->runs_ended; runs == credentials->runs_ended && !*stop;) {
        start_command_if_rested(credentials);
        pthread_mutex_unlock(&credentials->lock);
        poll(NULL, 0, CHECK_EVERY_MS);
        pthread_mutex_lock(&credentials->lock);
    }
}

int s3_credentials_get(struct s3_credentials *credentials, const struct s3_keys *refused,
                       const atomic_bool *stop, struct s3_keys *keys, struct error *error)
{
    pthread_mutex_lock(&credentials->lock);
    if (credentials->source.command)
        renew_by_command(credentials, refused, stop);
    else if (s3_credentials_may_change(credentials))
        load_now(credentials);

    /* Where the server refuses the last keys, the reason why there are no newer ones says more. */
    const struct error *failure = &credentials->failure;
    bool is_stale = failure->number && refused && s3_keys_equal(refused, &credentials->keys);
    int status = 0;
    if (has_good_keys(credentials) && !is_stale)
        *keys = s3_keys_copy(&credentials->keys);
    else
        status = error_set(error, EACCES, "the worker has no usable S3 credentials: %s",
                           failure->number ? failure->message : "they have expired");
    pthread_mutex_unlock(&credentials->lock);
    return status;
}

bool s3_credentials_may_change(const struct s3_credentials *credentials)
{
    return s3_key_source_may_change(&credentials->source);
}

int s3_credentials_open(const struct settings *settings, struct s3_credentials **credentials,
                        struct error *error)
{
    struct s3_key_source source;
    struct s3_keys keys = {0};
    if (s3_key_source_choose(settings, &source, error) < 0 ||
        (!source.file && !source.command && s3_key_source_load(&source, NULL, &keys, error) < 0))
        return -error->number;
    struct s3_credentials *made = NEW(struct s3_credentials);
    *made = (struct s3_credentials){.source = source, .lock = PTHREAD_MUTEX_INITIALIZER, .keys = keys};
    if (source.file)
        load_now(made);
    *credentials = made;
    return 0;
}

void s3_credentials_close(struct s3_credentials *credentials)
{
    credentials->is_closing = true;
    if (credentials->needs_join)
        pthread_join(credentials->thread, NULL);
    s3_keys_release(&credentials->keys);
    free(credentials);
}
