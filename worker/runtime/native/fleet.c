#include "worker/runtime/native/fleet.h"

#include "common/base/alloc.h"
#include "worker/runtime/native/cgroup.h"
#include "worker/runtime/native/interior.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

_Static_assert(IDENTITY_BLOCK_SIZE == UINT16_MAX + 1, "slots wrap around as the block ends");

struct member {
    LIST_ENTRY(member) link;
    uint64_t sandbox;
    char name[24];
    struct limits limits;
    uint16_t slot;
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

static int add_member(struct fleet *fleet, uint64_t sandbox, const struct sandbox_spec *spec, int channel_fd,
                      enum frame_type *blame, struct error *error)
{
    uint16_t slot = take_slot(fleet);
    if (slot == 0)
        return error_set(error, EUSERS, "every user id of this worker is taken");

    struct member *member = NEW(struct member);
    *member = (struct member){.sandbox = sandbox, .limits = spec->limits, .slot = slot};
    snprintf(member->name, sizeof member->name, "%" PRIu64, sandbox);
    const struct launch launch = {member->name, spec, fleet->launcher.identity.agent_uid + slot, channel_fd};
    int result = launcher_start(&fleet->launcher, &launch, &member->pid, blame, error);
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
        if (cgroup_remove(fleet->launcher.cgroups, member->name)) {
            fleet->slot_taken[member->slot] = false;
            LIST_REMOVE(member, link);
            free(member);
        }
    }
    return LIST_EMPTY(&fleet->dead);
}

void fleet_end(struct fleet *fleet)
{
    const struct member *member;
    LIST_FOREACH (member, &fleet->living, link)
        kill(member->pid, SIGKILL);
    keeper_stop(&fleet->launcher.keeper);
    reap(fleet, 0);
    fleet_clear_dead(fleet);
}
