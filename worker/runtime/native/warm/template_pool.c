#include "worker/runtime/native/warm/template_pool.h"

#include "common/base/clock.h"
#include "common/log/log.h"
#include "worker/guest/channel/packet.h"
#include "worker/runtime/native/warm/template_process.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    MAX_SLOTS = 4096,
    /* A start costs as much as several cold jobs, so more tenants than templates must not take turns. */
    LEAST_IDLE_MS = 5000,
    QUICK_START_MS = 300, /* within an agent's wait */
    RESTART_PAUSE_MS = 1000,
    LONGEST_FAILURE_PAUSE_MS = 3600 * 1000,
};

struct template_slot {
    int fd;
    struct template_process template;
    bool is_served;
    double paused_until_ms;
};

struct template_pool {
    const struct settings *settings;
    struct template_slot slots[MAX_SLOTS];
    size_t slot_count;
    int64_t template_count;
    int64_t template_bytes; /* of the last template; all load the same modules */
    bool is_starting;       /* one starts at a time, so that its size is known before the next */
    bool starts_quickly;    /* the last start took under QUICK_START_MS */
    double started_ms, paused_until_ms, failure_pause_ms;
};

/* The cause is likely to last, so each attempt waits twice as long as the one before. */
static void pause_after_failure(struct template_pool *pool, const char *reason)
{
    log_warning(PYTHON_STAYS_COLD "%s", reason);
    pool->failure_pause_ms = MIN(MAX(2 * pool->failure_pause_ms, LEAST_IDLE_MS), LONGEST_FAILURE_PAUSE_MS);
    pool->paused_until_ms = clock_monotonic_ms() + pool->failure_pause_ms;
}

static void stop_template(struct template_pool *pool, struct template_slot *slot)
{
    struct error failure;
    if (template_process_stop(&slot->template, &failure) && !slot->is_served)
        pause_after_failure(pool, failure.message);
    if (!slot->is_served)
        pool->is_starting = false;
    pool->template_count--;
    slot->is_served = false;
    slot->paused_until_ms = clock_monotonic_ms() + RESTART_PAUSE_MS;
}

static bool has_room(const struct template_pool *pool, int64_t count)
{
    const int64_t most_bytes = pool->settings->warm_mib << 20;
    return count <= pool->settings->warm_templates && count * pool->template_bytes <= most_bytes;
}

static struct template_slot *find_longest_idle(struct template_pool *pool)
{
    struct template_slot *found = NULL;
    int64_t longest_ms = LEAST_IDLE_MS;
    for (struct template_slot *slot = pool->slots; slot < pool->slots + pool->slot_count; slot++) {
        const int64_t idle_ms = slot->is_served ? template_process_idle_ms(&slot->template) : 0;
        if (idle_ms > longest_ms) {
            longest_ms = idle_ms;
            found = slot;
        }
    }
    return found;
}

static void try_to_start_template(struct template_pool *pool, struct template_slot *slot)
{
    if (pool->is_starting || clock_monotonic_ms() < MAX(pool->paused_until_ms, slot->paused_until_ms))
        return;
    while (pool->template_count > 0 && !has_room(pool, pool->template_count + 1)) {
        struct template_slot *idle = find_longest_idle(pool);
        if (!idle)
            return;
        stop_template(pool, idle);
    }
    const struct setting_list *preload = &pool->settings->preload;
    if (template_process_start(&slot->template, slot->fd, preload->count ? preload->items[0] : "") == 0) {
        pool->is_starting = true;
        pool->started_ms = clock_monotonic_ms();
        pool->template_count++;
    }
}

static void read_status(struct template_pool *pool, struct template_slot *slot)
{
    char ready;
    if (read(slot->template.status_fd, &ready, 1) != 1) {
        stop_template(pool, slot);
        return;
    }
    slot->is_served = true;
    pool->is_starting = false;
    pool->starts_quickly = clock_monotonic_ms() - pool->started_ms < QUICK_START_MS;
    pool->template_bytes = template_process_memory_bytes(&slot->template);
    if (has_room(pool, pool->template_count)) {
        pool->failure_pause_ms = 0;
        return;
    }
    stop_template(pool, slot);
    if (!has_room(pool, 1)) {
        struct error failure;
        error_set(&failure, ENOMEM,
                  "a template takes %" PRId64
                  " MiB, which is more than --warm-mib or a quarter of --memory-mib",
                  howmany(pool->template_bytes, 1 << 20));
        pause_after_failure(pool, failure.message);
    }
}

/* Dropping a request closes its reply socket, so that agent starts its job cold. */
static void drop_requests(const struct template_slot *slot)
{
    char request;
    while (recv(slot->fd, &request, 1, MSG_DONTWAIT) > 0)
        continue;
}

/* Requests wait for a quick start, since cold jobs would take more CPU than that, and delay it. */
static bool leaves_requests(const struct template_pool *pool, const struct template_slot *slot)
{
    return slot->is_served || (slot->template.pid && pool->starts_quickly);
}

/* A template socket hangs up once neither the helper nor any sandbox has its other end. */
static void close_slot(struct template_pool *pool, struct template_slot *slot)
{
    if (slot->template.pid)
        stop_template(pool, slot);
    close(slot->fd);
    *slot = pool->slots[--pool->slot_count];
}

/* An event can stop a template or move a slot, so the caller polls again after each. */
static void handle_event(struct template_pool *pool, struct template_slot *slot, const struct pollfd *polled)
{
    if (polled->fd != slot->fd) {
        read_status(pool, slot);
    } else if (polled->revents & (POLLHUP | POLLERR)) {
        close_slot(pool, slot);
    } else {
        drop_requests(slot);
        try_to_start_template(pool, slot);
    }
}

static bool accept_socket(struct template_pool *pool, int helper_fd)
{
    CLEANUP(fd_list_close) struct fd_list fds = {0};
    bool starts_at_once;
    if (packet_receive(helper_fd, &starts_at_once, sizeof starts_at_once, &fds) <= 0)
        return false;
    if (fds.count == 0 || pool->slot_count == MAX_SLOTS)
        return true;
    struct template_slot *slot = &pool->slots[pool->slot_count++];
    *slot = (struct template_slot){.fd = TAKE_FD(fds.items[0])};
    if (starts_at_once)
        try_to_start_template(pool, slot);
    return true;
}

void template_pool_run(int helper_fd, const struct settings *settings)
{
    static struct template_pool pool;
    static struct pollfd fds[1 + 2 * MAX_SLOTS];
    static struct template_slot *owners[LENGTH_OF(fds)];
    pool.settings = settings;
    for (size_t turn = 0;; turn++) {
        size_t count = 0;
        fds[count++] = (struct pollfd){.fd = helper_fd, .events = POLLIN};
        for (struct template_slot *slot = pool.slots; slot < pool.slots + pool.slot_count; slot++) {
            owners[count] = slot;
            fds[count++] =
                (struct pollfd){.fd = slot->fd, .events = leaves_requests(&pool, slot) ? 0 : POLLIN};
            if (slot->template.pid) {
                owners[count] = slot;
                fds[count++] = (struct pollfd){.fd = slot->template.status_fd, .events = POLLIN};
            }
        }
        if (poll(fds, count, -1) <= 0)
            continue;
        /* The search starts at another place each time, so that no busy socket keeps the others waiting. */
        size_t at = turn % count;
        while (!fds[at].revents)
            at = (at + 1) % count;
        if (at > 0)
            handle_event(&pool, owners[at], &fds[at]);
        else if (!accept_socket(&pool, helper_fd))
            return;
    }
}
