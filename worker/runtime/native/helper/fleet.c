#include "worker/runtime/native/helper/fleet.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/native/cgroups/cgroup.h"
#include "worker/runtime/native/helper/sandbox_setup.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

_Static_assert(IDENTITY_BLOCK_SIZE == UINT16_MAX + 1, "slots wrap around as the block ends");

enum {
    MAX_RETIRED = 16,
};

struct member {
    LIST_ENTRY(member) link;
    uint64_t sandbox;
    char name[24];
    struct limits limits;
    uint16_t slot;
    bool may_retire;
    pid_t pid; /* until it is reaped, so that it is never another process's */
};

static struct member *find(const struct fleet *fleet, uint64_t sandbox)
{
    struct member *member;
    LIST_FOREACH (member, &fleet->living, link)
        if (member->sandbox == sandbox)
            break;
    return member;
}

/* In turn, so that a uid rests as long as possible. Slot 0 is the agents', and means that none is free. */
static uint16_t take_slot(struct fleet *fleet)
{
    for (int tried = 0; tried < IDENTITY_BLOCK_SIZE; tried++) {
        uint16_t slot = ++fleet->last_slot;
        if (slot != 0 && !fleet->slot_taken[slot]) {
            fleet->slot_taken[slot] = true;
            return slot;
        }
    }
    return 0;
}

static void forget(struct fleet *fleet, struct member *member)
{
    fleet->slot_taken[member->slot] = false;
    LIST_REMOVE(member, link);
    free(member);
}

/* fleet_clear_dead() then removes whatever is left of its cgroups. */
static void move_to_dead(struct fleet *fleet, struct member *retired)
{
    retired->may_retire = false;
    LIST_REMOVE(retired, link);
    LIST_INSERT_HEAD(&fleet->dead, retired, link);
}

static struct member *find_retired(const struct fleet *fleet, const struct limits *limits)
{
    struct member *member;
    LIST_FOREACH (member, &fleet->retired, link)
        if (member->limits.of[LIMIT_CPUS] == limits->of[LIMIT_CPUS])
            break;
    return member;
}

static int add_member(struct fleet *fleet, uint64_t sandbox, const struct sandbox_spec *spec, int channel_fd,
                      enum frame_type *blame, struct error *error)
{
    uint16_t slot = take_slot(fleet);
    if (slot == 0)
        return error_set(error, EUSERS, "every user id of this worker is taken");

    struct member *member = NEW(struct member);
    *member = (struct member){.sandbox = sandbox, .limits = spec->limits, .slot = slot};
    snprintf(member->name, sizeof member->name, "%" PRIu64, sandbox);
    struct member *retired = find_retired(fleet, &spec->limits);
    const struct launch launch = {member->name, retired ? retired->name : NULL, spec,
                                  fleet->launcher.identity.agent_uid + slot, channel_fd};
    int result = launcher_start(&fleet->launcher, &launch, &member->pid, blame, error);
    member->may_retire = result == 0 && spec->is_stateless;
    if (retired) {
        fleet->retired_count--;
        (result == 0 ? forget : move_to_dead)(fleet, retired);
    }
    if (member->pid) {
        LIST_INSERT_HEAD(&fleet->living, member, link);
    } else {
        LIST_INSERT_HEAD(&fleet->dead, member, link);
        fleet_clear_dead(fleet);
    }
    return result;
}

void fleet_create(struct fleet *fleet, uint64_t sandbox, const struct sandbox_spec *spec, int channel_fd)
{
    struct error error;
    enum frame_type blame = FRAME_FATAL;
    if (channel_fd >= 0 && add_member(fleet, sandbox, spec, channel_fd, &blame, &error) < 0)
        interior_report(channel_fd, blame, &error);
}

int fleet_update(struct fleet *fleet, const struct order *order, struct error *error)
{
    struct member *member = find(fleet, order->sandbox);
    if (!member)
        return error_set(error, ESRCH, "the sandbox has gone");
    if (cgroup_set_limits(fleet->launcher.cgroups, member->name, &order->limits, error) == 0) {
        member->limits = order->limits;
        return 0;
    }
    member->may_retire = false;
    /* A sandbox whose limits are neither the old nor the new ones must not run anything. */
    struct error ignored;
    if (cgroup_set_limits(fleet->launcher.cgroups, member->name, &member->limits, &ignored) < 0)
        kill(member->pid, SIGKILL);
    return -error->number;
}

void fleet_destroy(struct fleet *fleet, uint64_t sandbox)
{
    const struct member *member = find(fleet, sandbox);
    if (member)
        kill(member->pid, SIGKILL);
}

/* A PID namespace's first process can be reaped only after all the others are gone. */
static void reap(struct fleet *fleet, int options)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, options)) > 0;) {
        struct member *member;
        LIST_FOREACH (member, &fleet->living, link)
            if (member->pid == pid)
                break;
        if (member) {
            LIST_REMOVE(member, link);
            LIST_INSERT_HEAD(&fleet->dead, member, link);
        }
    }
}

bool fleet_clear_dead(struct fleet *fleet)
{
    reap(fleet, WNOHANG);
    for (struct member *member = LIST_FIRST(&fleet->dead), *next; member; member = next) {
        next = LIST_NEXT(member, link);
        if (member->may_retire && fleet->retired_count < MAX_RETIRED) {
            if (!cgroup_retire(fleet->launcher.cgroups, member->name))
                continue;
            LIST_REMOVE(member, link);
            LIST_INSERT_HEAD(&fleet->retired, member, link);
            fleet->retired_count++;
        } else if (cgroup_remove(fleet->launcher.cgroups, member->name)) {
            forget(fleet, member);
        }
    }
    return LIST_EMPTY(&fleet->dead);
}

bool fleet_clear_retired(struct fleet *fleet)
{
    for (; fleet->retired_count > 0; fleet->retired_count--)
        move_to_dead(fleet, LIST_FIRST(&fleet->retired));
    return fleet_clear_dead(fleet);
}

void fleet_end(struct fleet *fleet)
{
    const struct member *member;
    LIST_FOREACH (member, &fleet->living, link)
        kill(member->pid, SIGKILL);
    template_supervisor_stop(&fleet->launcher.supervisor);
    reap(fleet, 0);
    fleet_clear_dead(fleet);
    fleet_clear_retired(fleet);
}
