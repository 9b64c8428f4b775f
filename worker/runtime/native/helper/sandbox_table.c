#include "worker/runtime/native/helper/sandbox_table.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/driver/driver.h"
#include "worker/runtime/native/cgroups/sandbox_cgroup.h"

#include <signal.h>
#include <sys/wait.h>

_Static_assert(IDENTITY_BLOCK_SIZE == UINT16_MAX + 1, "slots wrap around as the block ends");

enum {
    MAX_RETIRED = 64,
};

struct native_sandbox {
    LIST_ENTRY(native_sandbox) link;
    uint64_t number;
    struct tenant_cgroup *tenant;
    char name[CGROUP_NAME_SIZE];
    struct limits limits;
    uint16_t slot;
    bool may_retire;
    pid_t pid; /* used only until it is reaped, so never another process's */
};

static struct native_sandbox *find(const struct sandbox_table *table, uint64_t number)
{
    struct native_sandbox *sandbox;
    LIST_FOREACH (sandbox, &table->running, link)
        if (sandbox->number == number)
            break;
    return sandbox;
}

/* Slots are used in turn, so that a uid is reused late. Returns 0, the agents' slot, if none is free. */
static uint16_t take_slot(struct sandbox_table *table)
{
    for (int tried = 0; tried < IDENTITY_BLOCK_SIZE; tried++) {
        uint16_t slot = ++table->last_slot;
        if (slot != 0 && !table->slot_taken[slot]) {
            table->slot_taken[slot] = true;
            return slot;
        }
    }
    return 0;
}

static void forget(struct sandbox_table *table, struct native_sandbox *sandbox)
{
    table->slot_taken[sandbox->slot] = false;
    LIST_REMOVE(sandbox, link);
    tenant_cgroups_put(&table->tenants, sandbox->tenant);
    free(sandbox);
}

static void move_to(struct sandbox_list *list, struct native_sandbox *sandbox)
{
    LIST_REMOVE(sandbox, link);
    LIST_INSERT_HEAD(list, sandbox, link);
}

/* sandbox_table_clear_dead() then removes whatever is left of its cgroups. */
static void move_to_dead(struct sandbox_table *table, struct native_sandbox *retired)
{
    retired->may_retire = false;
    move_to(&table->dead, retired);
}

/* The kernel renames a cgroup only within its parent, so it has to be the same tenant's. */
static struct native_sandbox *find_retired(const struct sandbox_table *table,
                                           const struct native_sandbox *like)
{
    struct native_sandbox *sandbox;
    LIST_FOREACH (sandbox, &table->retired, link)
        if (sandbox->tenant == like->tenant && sandbox->limits.of[LIMIT_CPUS] == like->limits.of[LIMIT_CPUS])
            break;
    return sandbox;
}

/* The cgroups of tenants that have gone would otherwise fill the list of a worker that is never idle. */
static void drop_oldest_retired(struct sandbox_table *table)
{
    struct native_sandbox *oldest = LIST_FIRST(&table->retired);
    while (LIST_NEXT(oldest, link))
        oldest = LIST_NEXT(oldest, link);
    table->retired_count--;
    move_to_dead(table, oldest);
}

static int add_sandbox(struct sandbox_table *table, uint64_t number, const struct sandbox_spec *spec,
                       int channel_fd, enum frame_type *refusal, struct error *error)
{
    uint16_t slot = take_slot(table);
    if (slot == 0)
        return error_set(error, EUSERS, "every user id of this worker is taken");

    struct tenant_cgroup *tenant = tenant_cgroups_get(&table->tenants, spec->tenant, error);
    if (!tenant) {
        table->slot_taken[slot] = false;
        return -error->number;
    }

    struct native_sandbox *sandbox = NEW(struct native_sandbox);
    *sandbox =
        (struct native_sandbox){.number = number, .tenant = tenant, .limits = spec->limits, .slot = slot};
    sandbox_cgroup_name(spec->tenant, number, sandbox->name);
    struct native_sandbox *retired = find_retired(table, sandbox);
    if (!retired && spec->is_stateless && table->retired_count == MAX_RETIRED)
        drop_oldest_retired(table);
    const struct sandbox_launch launch = {sandbox->name, retired ? retired->name : NULL, spec,
                                          table->launcher.identity.agent_uid + slot, channel_fd};
    int result = launcher_start(&table->launcher, &launch, &sandbox->pid, refusal, error);
    sandbox->may_retire = result == 0 && spec->is_stateless;
    if (retired) {
        table->retired_count--;
        (result == 0 ? forget : move_to_dead)(table, retired);
    }
    if (sandbox->pid) {
        LIST_INSERT_HEAD(&table->running, sandbox, link);
    } else {
        LIST_INSERT_HEAD(&table->dead, sandbox, link);
        sandbox_table_clear_dead(table);
    }
    return result;
}

void sandbox_table_create(struct sandbox_table *table, uint64_t number, const struct sandbox_spec *spec,
                          int channel_fd)
{
    struct error error;
    enum frame_type refusal = FRAME_FATAL;
    if (add_sandbox(table, number, spec, channel_fd, &refusal, &error) < 0)
        driver_refuse(channel_fd, refusal, error.message);
}

int sandbox_table_update(struct sandbox_table *table, uint64_t number, const struct limits *limits,
                         struct error *error)
{
    struct native_sandbox *sandbox = find(table, number);
    if (!sandbox)
        return error_set(error, ESRCH, "the sandbox has gone");
    if (sandbox_cgroup_set_limits(table->launcher.cgroups, sandbox->name, limits, error) == 0) {
        sandbox->limits = *limits;
        return 0;
    }
    sandbox->may_retire = false;
    /* A sandbox whose limits are neither the old nor the new ones must not run anything. */
    struct error ignored;
    if (sandbox_cgroup_set_limits(table->launcher.cgroups, sandbox->name, &sandbox->limits, &ignored) < 0)
        kill(sandbox->pid, SIGKILL);
    return -error->number;
}

void sandbox_table_destroy(struct sandbox_table *table, uint64_t number)
{
    const struct native_sandbox *sandbox = find(table, number);
    if (sandbox)
        kill(sandbox->pid, SIGKILL);
}

/* A PID namespace's first process can be reaped only after all the others are gone. */
static void reap(struct sandbox_table *table, int options)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, options)) > 0;) {
        struct native_sandbox *sandbox;
        LIST_FOREACH (sandbox, &table->running, link)
            if (sandbox->pid == pid)
                break;
        if (sandbox)
            move_to(&table->dead, sandbox);
    }
}

bool sandbox_table_clear_dead(struct sandbox_table *table)
{
    reap(table, WNOHANG);
    for (struct native_sandbox *sandbox = LIST_FIRST(&table->dead), *next; sandbox; sandbox = next) {
        next = LIST_NEXT(sandbox, link);
        bool retires = sandbox->may_retire && table->retired_count < MAX_RETIRED;
        if (!sandbox_cgroup_remove(table->launcher.cgroups, sandbox->name, retires))
            continue;
        if (retires) {
            move_to(&table->retired, sandbox);
            table->retired_count++;
        } else {
            forget(table, sandbox);
        }
    }
    return LIST_EMPTY(&table->dead);
}

bool sandbox_table_clear_retired(struct sandbox_table *table)
{
    for (; table->retired_count > 0; table->retired_count--)
        move_to_dead(table, LIST_FIRST(&table->retired));
    return sandbox_table_clear_dead(table);
}

void sandbox_table_end(struct sandbox_table *table)
{
    const struct native_sandbox *sandbox;
    LIST_FOREACH (sandbox, &table->running, link)
        kill(sandbox->pid, SIGKILL);
    template_supervisor_stop(&table->launcher.supervisor);
    reap(table, 0);
    sandbox_table_clear_dead(table);
    sandbox_table_clear_retired(table);
}
