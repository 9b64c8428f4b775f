#include "common/loop/offload.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

struct offload {
    struct event_base *base;
    loop_fn *work;
    loop_fn *done;
    void *context;
    struct trigger *finished; /* NULL unless busy, so that an idle offload holds no descriptor */
    pthread_t thread;
};

static void *run(void *context)
{
    struct offload *offload = context;
    offload->work(offload->context);
    eventfd_write(trigger_fd(offload->finished), 1);
    return NULL;
}

static void on_finished(void *context)
{
    struct offload *offload = context;
    pthread_join(offload->thread, NULL);
    trigger_destroy(TAKE_PTR(offload->finished));
    offload->done(offload->context);
}

struct offload *offload_new(struct event_base *base, loop_fn *work, loop_fn *done, void *context)
{
    struct offload *offload = NEW(struct offload);
    *offload = (struct offload){.base = base, .work = work, .done = done, .context = context};
    return offload;
}

void offload_destroy(struct offload *offload)
{
    if (!offload)
        return;
    if (offload_is_busy(offload))
        pthread_join(offload->thread, NULL);
    trigger_destroy(offload->finished);
    free(offload);
}

bool offload_is_busy(const struct offload *offload)
{
    return offload->finished != NULL;
}

bool offload_start(struct offload *offload)
{
    if (offload_is_busy(offload))
        return true;
    offload->finished = trigger_try_wakeable(offload->base, on_finished, offload);
    if (!offload->finished)
        return false;

    /* The thread inherits the mask, which leaves signals to the loop. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&offload->thread, NULL, run, offload) != 0)
        trigger_destroy(TAKE_PTR(offload->finished));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return offload_is_busy(offload);
}

struct offloaded_call {
    loop_fn *work;
    void *context;
};

static void *run_call(void *context)
{
    const struct offloaded_call call = *(struct offloaded_call *)context;
    free(context);
    call.work(call.context);
    return NULL;
}

bool offload_wait_for(loop_fn *work, void *context, int64_t ms)
{
    struct offloaded_call *call = NEW(struct offloaded_call);
    *call = (struct offloaded_call){work, context};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_call, call) != 0) {
        run_call(call);
        return true;
    }
    int64_t until_ms = clock_wall_ms() + ms;
    if (pthread_timedjoin_np(thread, NULL, &(struct timespec){until_ms / 1000, until_ms % 1000 * 1000000}) ==
        0)
        return true;
    pthread_detach(thread);
    return false;
}
