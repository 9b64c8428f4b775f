#include "common/base/buffer.h"
#include "common/config/file.h"
#include "common/config/settings.h"
#include "common/config/table.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

static struct error error;

/* The descriptor stays open, since the path is its name. */
static void use_file(struct settings *settings, const char *text)
{
    int fd = memfd_create("config", MFD_CLOEXEC);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert_int_equal(settings_set(settings, PROGRAM_WORKER, "config", path, &error), 0);
}

static int take(struct settings *settings, char *flag, char *next)
{
    int at = 0;
    int taken =
        settings_take_flag(settings, PROGRAM_WORKER, next ? 2 : 1, (char *[]){flag, next}, &at, &error);
    return taken > 0 ? at : taken;
}

TEST(a_flag_beats_a_variable_which_beats_the_file_which_beats_the_default)
{
    AUTO_SETTINGS struct settings settings = {0};
    use_file(&settings, "lease-ms = 1000\nslots = 1\nmax_sessions = 1\nwindow-jobs = 5\n");
    setenv("SANDQ_LEASE_MS", "2000", 1);
    setenv("SANDQ_SLOTS", "2", 1);
    assert_int_equal(take(&settings, "--lease-ms", "3000"), 2);
    assert_int_equal(settings_complete(&settings, PROGRAM_WORKER, &error), 0);
    unsetenv("SANDQ_LEASE_MS");
    unsetenv("SANDQ_SLOTS");

    assert_int_equal(settings.lease_ms, 3000);
    assert_int_equal(settings.slots, 2);
    assert_int_equal(settings.max_sessions, 1);
    assert_int_equal(settings.max_pids, 4096);
    assert_true(settings_was_given(&settings, "slots"));
    assert_false(settings_was_given(&settings, "max-pids"));
}

TEST(flags_come_in_their_usual_forms)
{
    AUTO_SETTINGS struct settings settings = {.create_topics = true};
    assert_int_equal(take(&settings, "--slots=7", "next"), 1);
    assert_int_equal(take(&settings, "--allow-unenforced", "next"), 1);
    assert_int_equal(take(&settings, "--no-create-topics", "next"), 1);
    assert_int_equal(settings.slots, 7);
    assert_true(settings.allow_unenforced);
    assert_false(settings.create_topics);

    assert_int_equal(take(&settings, "--window-jobs", "5"), 0);
    assert_int_equal(take(&settings, "--no-slots", NULL), 0);
    assert_int_equal(take(&settings, "--slots", NULL), -EINVAL);
}

TEST(a_list_grows_by_repeating_and_by_commas_but_from_one_source_only)
{
    AUTO_SETTINGS struct settings settings = {0};
    use_file(&settings, "label = ignored\ngpu = 0\ngpu = 1, 2\n");
    assert_int_equal(take(&settings, "--label", "a=1, b\\,c"), 2);
    assert_int_equal(take(&settings, "--label", "d"), 2);
    assert_int_equal(settings_complete(&settings, PROGRAM_WORKER, &error), 0);

    assert_int_equal(settings.label.count, 3);
    assert_string_equal(settings.label.items[1], "b,c");
    assert_int_equal(settings.gpu.count, 3);
    assert_string_equal(settings.gpu.items[2], "2");
    assert_int_equal(take(&settings, "--label", "a,,b"), -EINVAL);
}

TEST(a_wrong_value_is_named_with_its_range)
{
    AUTO_SETTINGS struct settings settings = {0};
    assert_int_equal(take(&settings, "--slots", "4k"), -EINVAL);
    assert_string_equal(error.message, "--slots: '4k' is not a whole number from 1 to 16384");
    assert_int_equal(take(&settings, "--namespace", "a:b"), -EINVAL);
    assert_int_equal(take(&settings, "--log-level", "loud"), -EINVAL);
    assert_contains(error.message, "debug, info, warning, error");
}

TEST(a_wrong_key_is_named_with_its_line_and_the_nearest_right_one)
{
    AUTO_SETTINGS struct settings settings = {0};
    use_file(&settings, "# a comment\r\n\r\nlease = 5\r\n");
    assert_true(settings_complete(&settings, PROGRAM_WORKER, &error) < 0);
    assert_contains(error.message, "line 3: unknown setting 'lease'; did you mean 'lease-ms'?");
}

static int note_line(void *lines, const char *name, const char *value, UNUSED struct error *unused)
{
    buffer_printf(lines, "%s=%s;", name, value);
    return 0;
}

TEST(the_file_is_read_as_people_save_it)
{
    AUTO_BUFFER struct buffer lines = {0};
    struct slice text = BYTES("a=1\r\n\t b = x#y  # why\rc = \" # \" # why\n\nd = 'e=f'");
    assert_int_equal(config_file_parse(text, note_line, &lines, &error), 0);
    assert_string_equal(lines.data, "a=1;b=x#y;c= # ;d=e=f;");
    assert_int_equal(config_file_parse(BYTES("a = \"b\n"), note_line, &lines, &error), -EINVAL);
    assert_int_equal(config_file_parse(BYTES("a b\n"), note_line, &lines, &error), -EINVAL);
}

TEST(every_setting_has_help_and_a_good_default)
{
    AUTO_SETTINGS struct settings settings = {0};
    assert_int_equal(settings_complete(&settings, PROGRAM_CLIENT, &error), 0);
    for (size_t i = 0; i < setting_count; i++) {
        assert_non_null(setting_table[i].help);
        assert_ptr_equal(setting_find(setting_table[i].name), &setting_table[i]);
    }
}

int main(void)
{
    return run_all_tests();
}
