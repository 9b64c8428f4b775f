#include "common/loop/loop.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <sys/eventfd.h>

struct trigger {
    struct event *event;
    loop_fn *function;
    void *context;
    int event_fd;
};

struct event_base *loop_new(void)
{
    /* The default clock is the coarse one, which would let a time limit end a program a tick early. */
    struct event_config *config = alloc_checked(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = alloc_checked(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

static void on_event(UNUSED evutil_socket_t fd, short what, void *context)
{
    struct trigger *trigger = context;
    eventfd_t count;
    if (trigger->event_fd >= 0 && (what & EV_READ))
        eventfd_read(trigger->event_fd, &count);
    trigger->function(trigger->context);
}

static struct trigger *make(struct event_base *base, int fd, short what, loop_fn *function, void *context)
{
    struct trigger *trigger = NEW(struct trigger);
    *trigger = (struct trigger){
        .event = alloc_checked(event_new(base, fd, what, on_event, trigger)),
        .function = function,
        .context = context,
        .event_fd = what & EV_READ ? fd : -1,
    };
    return trigger;
}

struct trigger *trigger_new(struct event_base *base, loop_fn *function, void *context)
{
    return make(base, -1, 0, function, context);
}

struct trigger *trigger_new_periodic(struct event_base *base, int64_t ms, loop_fn *function, void *context)
{
    struct trigger *trigger = make(base, -1, EV_PERSIST, function, context);
    trigger_after(trigger, ms);
    return trigger;
}

struct trigger *trigger_new_signal(struct event_base *base, int signal, loop_fn *function, void *context)
{
    struct trigger *trigger = make(base, signal, EV_SIGNAL | EV_PERSIST, function, context);
    event_add(trigger->event, NULL);
    return trigger;
}

struct trigger *trigger_try_wakeable(struct event_base *base, loop_fn *function, void *context)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct trigger *trigger = make(base, fd, EV_READ | EV_PERSIST, function, context);
    event_add(trigger->event, NULL);
    return trigger;
}

struct trigger *trigger_new_wakeable(struct event_base *base, loop_fn *function, void *context)
{
    return alloc_checked(trigger_try_wakeable(base, function, context));
}

int trigger_fd(const struct trigger *trigger)
{
    return trigger->event_fd;
}

void trigger_destroy(struct trigger *trigger)
{
    if (!trigger)
        return;
    event_free(trigger->event);
    close_at(&trigger->event_fd);
    free(trigger);
}

void trigger_soon(struct trigger *trigger)
{
    event_active(trigger->event, EV_TIMEOUT, 0);
}

void trigger_after(struct trigger *trigger, int64_t ms)
{
    struct timeval delay = clock_interval(ms);
    event_add(trigger->event, &delay);
}

void trigger_after_at_most(struct trigger *trigger, int64_t ms)
{
    if (!event_pending(trigger->event, EV_TIMEOUT, NULL))
        trigger_after(trigger, ms);
}

void trigger_cancel(struct trigger *trigger)
{
    event_del(trigger->event);
}
