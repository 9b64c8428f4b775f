/* The flow table against a model of one partition, under any order of passes, progress, crashes and losses.
 */
#include "dispatcher/flows/flow_table.h"
#include "dispatcher/flows/window.h"
#include "tests/unit/property.h"

#include "common/base/cleanup.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    RECORDS = 600,
    TENANTS = 3,
    FLOWS = 8, /* of each tenant */
    STEPS = 300,
    NAMES = TENANTS * (FLOWS + 1),
};

enum record_state {
    IN_KAFKA,
    WAITING,
    RUNNING,
    DONE,
};

static struct world {
    int64_t produced;
    int flow_of[RECORDS]; /* -1 for an offset without a record */
    bool is_stuck[TENANTS * FLOWS];

    enum record_state states[RECORDS]; /* these are in Redis */
    int64_t numbers[RECORDS], last_number, saved_scanned;
    struct saved {
        char name[FLOW_NAME_SIZE];
        struct deferred_range range;
    } saved[NAMES];

    bool was_admitted[RECORDS], has_lost_data;
    struct flow_table table;
} world;

static struct flow_key key_of(int flow)
{
    struct flow_key key;
    snprintf(key.name, sizeof key.name, "%016x:%016x", (unsigned)(flow / FLOWS), (unsigned)(flow % FLOWS));
    return key;
}

static void save_range(UNUSED void *context, const char *name, const struct deferred_range *range)
{
    size_t flow = strlen(name) < TENANT_NAME_SIZE ? FLOWS : strtoul(name + TENANT_NAME_SIZE, NULL, 16);
    struct saved *saved = &world.saved[strtoul(name, NULL, 16) * (FLOWS + 1) + flow];
    snprintf(saved->name, sizeof saved->name, "%s", range ? name : "");
    saved->range = range ? *range : (struct deferred_range){0};
}

static void save(void)
{
    flow_table_save_ranges(&world.table, save_range, NULL);
    world.saved_scanned = world.table.scanned;
}

static void produce(void)
{
    int flow = (int)any_below((size_t)TENANTS * FLOWS);
    for (size_t left = any_below(40); left > 0 && world.produced < RECORDS; left--) {
        flow = one_in(3) ? (int)any_below((size_t)TENANTS * FLOWS) : flow;
        world.flow_of[world.produced++] = one_in(20) ? -1 : flow;
    }
}

static void admit(int64_t offset, const struct flow_key *key)
{
    for (int64_t earlier = 0; earlier < offset; earlier++)
        assert_property(world.flow_of[earlier] != world.flow_of[offset] || world.states[earlier] != IN_KAFKA);
    assert_property(world.states[offset] == IN_KAFKA ||
                    (world.has_lost_data && world.states[offset] == DONE));
    assert_property(flow_table_may_have_run(&world.table, key, offset) == world.was_admitted[offset]);
    flow_table_admit(&world.table, key, offset, 1);
    world.states[offset] = WAITING;
    world.was_admitted[offset] = true;
    world.numbers[offset] = ++world.last_number;
}

/* A pass that admits nothing need not be saved. */
static void run_pass(int64_t from, size_t most)
{
    int64_t offset = from, first_number = world.last_number + 1;
    flow_table_begin_pass(&world.table, from);
    for (; offset < world.produced && most > 0; offset++, most--) {
        if (world.flow_of[offset] < 0)
            continue;
        struct flow_key key = key_of(world.flow_of[offset]);
        if (flow_table_offer(&world.table, &key, offset) != FLOW_ADMIT)
            continue;
        if (most < RECORDS && one_in(30)) /* as when the job waits for a higher ceiling */
            break;
        admit(offset, &key);
    }
    flow_table_end_pass(&world.table, offset);
    flow_table_number_jobs(&world.table, first_number);
    if (world.last_number >= first_number || one_in(4))
        save();
}

static void scan(void)
{
    run_pass(world.table.scanned, any_below(60));
}

static void read_anywhere(void)
{
    run_pass((int64_t)any_below((size_t)world.table.scanned + 1), any_below(100));
}

static bool refill_some(size_t most)
{
    const struct flow *flow = flow_table_choose_flow(&world.table);
    if (flow)
        run_pass(flow_table_resume_point(&world.table, &flow->key), most);
    return flow;
}

static void refill(void)
{
    refill_some(any_below(100));
}

static bool advance_jobs(size_t odds)
{
    bool has_moved = false;
    for (int64_t offset = 0; offset < world.produced; offset++) {
        enum record_state *state = &world.states[offset];
        if ((*state != WAITING && *state != RUNNING) || world.is_stuck[world.flow_of[offset]] ||
            !one_in(odds))
            continue;
        *state = *state == WAITING && !one_in(5) ? RUNNING : DONE;
        flow_table_note_progress(&world.table, world.numbers[offset],
                                 *state == RUNNING ? PROGRESS_STARTED : PROGRESS_FINISHED);
        has_moved = true;
    }
    return has_moved;
}

static void work(void)
{
    advance_jobs(4);
}

static void take_over(void)
{
    flow_table_release(&world.table);
    world.table.scanned = world.saved_scanned;
    for (size_t i = 0; i < NAMES; i++)
        if (world.saved[i].name[0])
            flow_table_load_range(&world.table, world.saved[i].name, world.saved[i].range);
    for (int64_t offset = 0; offset < world.produced; offset++)
        if (world.states[offset] == WAITING || world.states[offset] == RUNNING)
            flow_table_load_job(&world.table, key_of(world.flow_of[offset]).name, world.numbers[offset],
                                offset, 1, world.states[offset] == RUNNING);
}

static void lose_redis(void)
{
    world.has_lost_data = true;
    memset(world.saved, 0, sizeof world.saved);
    for (int64_t offset = 0; offset < world.produced; offset++)
        if (world.states[offset] != DONE)
            world.states[offset] = IN_KAFKA;
    assert_property(flow_table_rewind(&world.table));
    save();
}

static void check_invariants(void)
{
    int64_t admitted_below = flow_table_admitted_below(&world.table), waiting[TENANTS * FLOWS] = {0};
    for (int64_t offset = 0; offset < world.produced; offset++) {
        int flow = world.flow_of[offset];
        assert_property(flow < 0 || offset >= admitted_below || world.states[offset] != IN_KAFKA);
        if (world.states[offset] == WAITING)
            assert_property(++waiting[flow] <= world.table.limits.window.jobs);
    }
}

static void run_until_nothing_moves(void)
{
    do {
        run_pass(world.table.scanned, SIZE_MAX);
        while (refill_some(SIZE_MAX))
            continue;
    } while (advance_jobs(1));
}

static void try_one_history(void)
{
    static void (*const progress[])(void) = {produce, scan, scan, refill, refill, read_anywhere, work};
    world = (struct world){0};
    flow_table_init(&world.table,
                    (struct flow_limits){{1 + (int64_t)any_below(6), 1000},
                                         one_in(2) ? FLOWS + 1 : 1 + (int64_t)any_below(FLOWS)});
    for (int flow = 0; flow < FLOWS; flow++)
        world.is_stuck[flow] = one_in(2);
    bool loses_data = one_in(2);
    for (int step = 0; step < STEPS; step++) {
        (!one_in(20)               ? progress[any_below(LENGTH_OF(progress))]
         : loses_data && one_in(2) ? lose_redis
                                   : take_over)();
        check_invariants();
    }

    /* The first tenant's stuck flows hold up no other tenant, and its own others only past its bound. */
    run_until_nothing_moves();
    for (int64_t offset = 0; offset < world.produced; offset++) {
        int flow = world.flow_of[offset];
        bool is_free =
            flow >= FLOWS || (flow >= 0 && !world.is_stuck[flow] && world.table.limits.tenant_flows > FLOWS);
        assert_property(!is_free || world.states[offset] == DONE);
    }

    memset(world.is_stuck, 0, sizeof world.is_stuck);
    run_until_nothing_moves();
    save();
    for (int64_t offset = 0; offset < world.produced; offset++)
        assert_property(world.flow_of[offset] < 0 || world.states[offset] == DONE);
    assert_property(flow_table_admitted_below(&world.table) == world.produced);
    assert_property(world.table.flows.count == 0 && world.table.active_tenants == 0);
    for (size_t i = 0; i < NAMES; i++)
        assert_property(!world.saved[i].name[0]);
}

TEST(each_record_is_admitted_once_and_in_the_order_of_its_flow)
{
    for_each_seed(300, try_one_history);
}

/* Scans `each` records of every flow, one flow after the other. Returns how many were admitted. */
static int64_t scan_flows(struct flow_table *table, unsigned tenants, unsigned flows, int each, int64_t size)
{
    int64_t before = table->job_count;
    flow_table_begin_pass(table, table->scanned);
    for (unsigned flow = 0; flow < tenants * flows; flow++) {
        struct flow_key key;
        snprintf(key.name, sizeof key.name, "%016x:%016x", flow / flows, flow);
        for (int i = 0; i < each; i++)
            if (flow_table_offer(table, &key, table->scanned) == FLOW_ADMIT)
                flow_table_admit(table, &key, table->scanned, size);
    }
    return table->job_count - before;
}

#define AUTO_TABLE CLEANUP(flow_table_release)
static const struct flow_limits default_limits = {{256, 8 << 20}, 256};

TEST(a_tenants_flows_and_jobs_are_bounded)
{
    AUTO_TABLE struct flow_table table;
    flow_table_init(&table, default_limits);
    assert_in_range(scan_flows(&table, 1, 1000, 300, 100), 256, 6000);
    assert_int_equal(table.flows.count, 256 + 1);
    assert_int_equal(table.scanned, 300000);
}

TEST(a_tenants_bytes_are_bounded)
{
    AUTO_TABLE struct flow_table table;
    flow_table_init(&table, default_limits);
    assert_int_equal(scan_flows(&table, 1, 1000, 20, 1 << 20), 64);
}

TEST(the_scan_stops_at_too_many_tenants)
{
    AUTO_TABLE struct flow_table table;
    flow_table_init(&table, default_limits);
    assert_int_equal(scan_flows(&table, MAX_ACTIVE_TENANTS + 5, 1, 1, 100), MAX_ACTIVE_TENANTS);
    assert_true(table.is_scan_stalled);
}

static void note_awaited(void *awaited, int64_t offset)
{
    *(int64_t *)awaited = offset;
}

TEST(the_awaited_job_is_the_one_that_leaves_half_a_window)
{
    AUTO_TABLE struct flow_table table;
    flow_table_init(&table, default_limits);
    scan_flows(&table, 1, 1, 1000, 100);
    flow_table_number_jobs(&table, 0);
    int64_t awaited = NO_OFFSET;
    flow_table_await_jobs(&table, note_awaited, &awaited);
    for (int64_t number = 0; number <= awaited; number++) {
        assert_null(flow_table_choose_flow(&table));
        flow_table_note_progress(&table, number, PROGRESS_STARTED);
    }
    assert_non_null(flow_table_choose_flow(&table));
}

int main(void)
{
    return run_all_tests();
}
