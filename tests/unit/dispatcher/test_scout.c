#include "dispatcher/scout.h"
#include "tests/unit/unit.h"

#define AUTO_SCOUT CLEANUP(scout_release)

static const struct settings settings = {.window_jobs = 8, .window_bytes = 1000};
static const struct veto veto = {"t b * *", 100, 5};
static const struct window full = {.jobs = 8, .vetoes = {.latest = 5, .wanted = 5, .scouted_to = 8}};

static void set_out(struct scout *scout)
{
    scout_init(scout);
    scout_learn(scout, &veto, 1);
    assert_int_equal(scout_steer(scout, &full, &settings, 1), SCOUT_WAIT);
    assert_int_equal(scout_steer(scout, &full, &settings, 1 + SCOUT_PATIENCE_MS), SCOUT_SET_OUT);
}

TEST(it_looks_only_for_vetoed_jobs_below_the_limit)
{
    AUTO_SCOUT struct scout scout;
    set_out(&scout);
    assert_int_equal(scout.stretch.from, 8);
    assert_true(scout_is_looking_for(&scout, "t b id ", 99));
    assert_false(scout_is_looking_for(&scout, "t b id ", 100));
    assert_false(scout_is_looking_for(&scout, "t  b ", 99));
    assert_false(scout_is_looking_for(&scout, "u b id ", 99));
}

TEST(it_stays_until_it_knows_every_veto)
{
    AUTO_SCOUT struct scout scout;
    scout_init(&scout);
    assert_int_equal(scout_steer(&scout, &full, &settings, 1), SCOUT_STAY);
}

static enum scout_move move_after(int64_t read_to, int64_t confirmed_to, int64_t jobs)
{
    AUTO_SCOUT struct scout scout;
    set_out(&scout);
    scout_note_read(&scout, read_to);
    struct window window = full;
    window.jobs = jobs;
    window.vetoes.scouted_to = confirmed_to;
    return scout_steer(&scout, &window, &settings, 1000);
}

TEST(it_returns_at_the_end_or_out_of_step_or_when_jobs_run_low)
{
    assert_int_equal(move_after(50, 50, 5), SCOUT_STAY);
    assert_int_equal(move_after(100, 100, 8), SCOUT_RETURN);
    assert_int_equal(move_after(50, 8, 8), SCOUT_RETURN);
    assert_int_equal(move_after(50, 50, 4), SCOUT_RETURN);
}

TEST(a_veto_is_kept_for_a_loss_until_the_commit_has_passed_it)
{
    AUTO_SCOUT struct scout scout;
    set_out(&scout);
    scout_forget_passed(&scout, 99, 200);
    scout_note_loss(&scout);
    assert_true(scout.must_restore);
    scout_forget_passed(&scout, 100, 200);
    scout_note_loss(&scout);
    assert_false(scout.must_restore);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_looks_only_for_vetoed_jobs_below_the_limit),
        cmocka_unit_test(it_stays_until_it_knows_every_veto),
        cmocka_unit_test(it_returns_at_the_end_or_out_of_step_or_when_jobs_run_low),
        cmocka_unit_test(a_veto_is_kept_for_a_loss_until_the_commit_has_passed_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
