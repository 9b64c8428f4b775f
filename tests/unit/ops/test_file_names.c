#include "tests/unit/unit.h"

#include "common/base/utf8.h"
#include "worker/ops/files/paths.h"
#include "worker/ops/scopes/names.h"
#include "worker/sandbox/file_request.h"

/* Takes `made`. */
static void expect(char *made, const char *wanted)
{
    assert_string_equal(made ? made : "(refused)", wanted);
    free(made);
}

TEST(plain_text_names_its_own_folder_and_no_other_text_does)
{
    expect(scope_folder_name(BYTES("Run_1.a-b")), "Run_1.a-b");
    const struct slice odd[] = {BYTES(""),    BYTES("."),    BYTES(".."),  BYTES("-x"),
                                BYTES("a/b"), BYTES("a\0b"), BYTES("a b"), BYTES("a~b")};
    for (size_t i = 0; i < LENGTH_OF(odd); i++) {
        AUTO_FREE char *name = scope_folder_name(odd[i]), *of_name = scope_folder_name(slice_of(name));
        assert_non_null(strchr(name, '~'));
        assert_true(!strchr(name, '/') && name[0] != '.' && name[0] != '-');
        assert_string_not_equal(name, of_name);
        for (size_t earlier = 0; earlier < i; earlier++) {
            AUTO_FREE char *other = scope_folder_name(odd[earlier]);
            assert_string_not_equal(name, other);
        }
    }
}

TEST(a_name_is_made_safe)
{
    expect(scope_file_name(BYTES("Bericht für März (2).pdf")), "Bericht für März (2).pdf");
    expect(scope_file_name(BYTES("../../etc/passwd")), "passwd");
    expect(scope_file_name(BYTES("C:\\Users\\a.txt")), "a.txt");
    expect(scope_file_name(BYTES("folder//")), "folder");
    expect(scope_file_name(BYTES("--force\n\0x")), "_-force__x");
    expect(scope_file_name(BYTES(".env")), ".env");
    expect(scope_file_name(BYTES("a/..")), "attachment");
    expect(scope_file_name(BYTES("")), "attachment");
}

TEST(a_long_name_is_cut_between_characters_and_keeps_its_extension)
{
    AUTO_BUFFER struct buffer name = {0};
    for (int i = 0; i < 300; i++)
        buffer_append_text(&name, "é");
    buffer_append_text(&name, ".csv");
    AUTO_FREE char *safe = scope_file_name(buffer_slice(&name));
    assert_int_equal(strlen(safe), 254);
    assert_true(utf8_is_valid(slice_of(safe)));
    assert_string_equal(safe + 250, ".csv");
}

TEST(the_media_type_follows_the_whole_extension)
{
    assert_string_equal(scope_media_type("a.tar.GZ"), "application/gzip");
    assert_string_equal(scope_media_type("chart.jpeg"), "image/jpeg");
    assert_string_equal(scope_media_type("a.js"), "text/javascript");
    const char *const unknown[] = {"png", "a.pn", "a.", "a.xpng"};
    for (size_t i = 0; i < LENGTH_OF(unknown); i++)
        assert_string_equal(scope_media_type(unknown[i]), "application/octet-stream");
}

TEST(a_bundles_file_cannot_climb_out)
{
    expect(path_confine("./a//b/../c"), "a/c");
    expect(path_confine("..a"), "..a");
    const char *const refused[] = {"/a", "..", "../a/b", "a/../../a/b", "a/..", "."};
    for (size_t i = 0; i < LENGTH_OF(refused); i++)
        expect(path_confine(refused[i]), "(refused)");
}

TEST(the_deepest_host_folder_decides)
{
    struct mount_spec mounts[] = {{"/srv/a", "b", .path = "/inner"}, {"/srv/a", .path = "/mnt/x/outer"}};
    const struct sandbox_options options = {
        .workdir = "/work", .mounts = mounts, .mount_count = LENGTH_OF(mounts)};
    expect(path_in_sandbox(&options, "/srv/a/b/c"), "/inner/c");
    expect(path_in_sandbox(&options, "/srv/a/bc"), "/mnt/x/outer/bc");
    expect(path_in_sandbox(&options, "/srv/a"), "/mnt/x/outer");
    expect(path_in_sandbox(&options, "/srv/ab"), "/srv/ab");
    expect(path_in_sandbox(&options, "../../srv/a"), "/srv/a");
    assert_string_equal(path_find_overlap(&options, "/mnt/x"), "/mnt/x/outer");
    assert_null(path_find_overlap(&options, "/mnt/x/out"));
}

TEST(an_entry_from_the_agent_is_taken_only_whole_and_sane)
{
    struct {
        struct file_metadata metadata;
        char strings[8];
    } sent = {{.size = 3}, "name\0to"};
    struct file_entry entry;
    for (size_t size = 0; size < sizeof sent; size++)
        assert_false(file_take_entry(&(struct slice){(char *)&sent, size}, &entry));
    assert_true(file_take_entry(&(struct slice){(char *)&sent, sizeof sent}, &entry));
    assert_string_equal(entry.target, "to");
    sent.metadata.modified_ms = INT64_MAX;
    assert_false(file_take_entry(&(struct slice){(char *)&sent, sizeof sent}, &entry));
}

int main(void)
{
    return run_all_tests();
}
