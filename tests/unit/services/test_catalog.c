#include "tests/unit/unit.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/services/languages/catalog/catalog.h"
#include "worker/services/languages/catalog/crash_reports.h"
#include "worker/services/languages/catalog/invocation.h"
#include "worker/services/languages/probes.h"

#include <sys/mman.h>

#define LUA "\"file\": \"main.lua\", \"run\": [\"lua\", \"{source}\"]"

static int load(struct catalog *catalog, struct slice text, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("languages", MFD_CLOEXEC);
    assert_int_equal(write(fd, text.data, text.size), text.size);
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", fd);
    return catalog_load(catalog, path, error);
}

static void expect_refusal(struct slice text, const char *reason)
{
    AUTO_CATALOG struct catalog catalog = {0};
    struct error error;
    assert_true(load(&catalog, text, &error) < 0);
    assert_contains(error.message, "--languages /proc/");
    assert_contains(error.message, reason);
}

TEST(the_protocols_names_are_built_in)
{
    static const char *const names[][2] = {
        {"PY", "python"},     {"python3", "python"}, {"js", "javascript"}, {"Node", "javascript"},
        {"ts", "typescript"}, {"bash", "bash"},      {"shell", "sh"},      {"C", "c"},
        {"c++", "cpp"},       {"java", "java"},      {"go", "go"},         {"rust", "rust"},
    };
    AUTO_CATALOG struct catalog catalog = {0};
    struct error error;
    assert_int_equal(catalog_load(&catalog, NULL, &error), 0);
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        assert_string_equal(catalog_find(&catalog, names[i][0])->name, names[i][1]);
    assert_null(catalog_find(&catalog, "cobol"));
}

TEST(a_file_from_windows_adds_changes_and_removes)
{
    AUTO_CATALOG struct catalog catalog = {0};
    struct error error;
    assert_int_equal(load(&catalog,
                          BYTES(UTF8_BYTE_ORDER_MARK "{\r\n\"Lua\": {" LUA "},\r\n\"rust\": null,\r\n"
                                                     "\"GO\": {\"image\": \"mine\", \"cache\": null}}\r\n"),
                          &error),
                     0);
    assert_string_equal(catalog_find(&catalog, "lua")->name, "lua");
    assert_null(catalog_find(&catalog, "rust"));
    const struct language *go = catalog_find(&catalog, "go");
    assert_string_equal(go->image, "mine");
    assert_string_equal(go->file, "main.go");
    assert_null(go->cache_build);
}

TEST(a_fault_names_its_entry_and_field)
{
    static const char *const faults[][2] = {
        {"{\"lua\": {\"file\": \"a\"}}", "'lua': run is required"},
        {"{\"c\": {\"compiel\": []}}", "'c': compiel is not a known field here; the nearest is 'compile'"},
        {"{\"c\": {\"run\": \"./a.out\"}}", "'c': run must be an array"},
        {"{\"c\": {\"run\": [\"\"]}}", "'c': run must start with a program"},
        {"{\"c\": {\"run\": [\"a\", \"{src}\"]}}", "'c': run.1 has {src}, which is no placeholder"},
        {"{\"c\": {\"file\": \"../a.c\"}}", "'c': file must be a file's name"},
        {"{\"c\": {\"env\": {\"A=B\": \"\"}}}", "'c': env has a variable"},
        {"{\"c\": {\"installer\": \"apt\"}}", "'c': installer must be pip or npm"},
        {"{\"c\": {\"driver\": \"mine.c\"}}", "'c': driver: 'mine.c' is neither"},
        {"{\"c\": {\"driver\": \"/nowhere/mine.c\"}}", "/nowhere/mine.c"},
        {"{\"c\": {\"aliases\": [\"PY\"]}}", "'c': aliases.0, 'PY', is a name of 'python' too"},
        {"{\"go\": {\"probes\": []}}", "'go': cache needs probes"},
        {"{\"node\": {" LUA "}}", "'node': that is one of the aliases of 'javascript'"},
        {"{\"my lua\": {" LUA "}}", "'my lua': a name has"},
        {"{\"c\": {\"crash_reports\": [\"cobol\"]}}",
         "'c': crash_reports: no built-in set is called 'cobol'"},
        {"{\"c\": {\"crash_reports\": [1]}}", "'c': crash_reports.0 must be a rule"},
        {"{\"c\": {\"crash_reports\": [{\"means\": \"exception\", \"from\": \"a\"}]}}",
         "needs exit_codes or signals"},
        {"{\"c\": {\"crash_reports\": [{\"means\": \"x\", \"from\": \"a\", \"signals\": [6]}]}}",
         "crash_reports.0.means must be"},
        {"{\"c\": {\"crash_reports\": [{\"means\": \"exception\", \"from\": \"a\", \"signals\": [6], "
         "\"then\": \"[\"}]}}",
         "crash_reports.0.then must be a POSIX"},
        {"{\"c\": true}", "'c' must be an object"},
        {"{\"cobol\": null}", "'cobol' cannot be removed"},
        {"{\"c\": {},\n\"c\": {}}", "line 2"},
        {"[]", "must be a JSON object"},
        {"", "line 1"},
    };
    for (size_t i = 0; i < LENGTH_OF(faults); i++)
        expect_refusal(slice_of(faults[i][0]), faults[i][1]);
    expect_refusal(BYTES("\xFF\xFE[\0]\0"), "it must be a JSON object");
}

TEST(placeholders_are_filled_in_the_entry_and_never_in_the_job)
{
    AUTO_CATALOG struct catalog catalog = {0};
    struct error error;
    assert_int_equal(
        load(&catalog,
             BYTES("{\"x\": {\"file\": \"prog.x\", \"search_path\": {\"LIB\": \"{home}/lib\"},"
                   "\"run\": [\"{main}:{source}\", \"{{cpus} {cpus} {} {\", \"{heap_mib}/{memory_mib}\"]}}"),
             &error),
        0);
    const struct language *language = catalog_find(&catalog, "x");
    AUTO_JSON json_t *variables = json_pack("{ss}", "LIB", "{home}");
    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = language,
        .words = language->run,
        .image = "any",
        .limits = &(struct limits){{[LIMIT_MEMORY_MIB] = 512, [LIMIT_CPUS] = 1500}},
        .variables = variables,
    });
    assert_string_equal(invocation.argv.items[0], "prog:/run/sandq/prog.x");
    assert_string_equal(invocation.argv.items[1], "{cpus} 2 {} {");
    assert_string_equal(invocation.argv.items[2], "448/512");
    assert_string_equal(invocation.env.items[invocation.env.count - 1], "LIB=/home/sandbox/lib:{home}");
}

TEST(a_search_path_keeps_the_images_folders)
{
    AUTO_CATALOG struct catalog catalog = {0};
    struct error error;
    assert_int_equal(catalog_load(&catalog, NULL, &error), 0);
    const struct language *python = catalog_find(&catalog, "python");
    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = python,
        .words = python->run,
        .image = "any",
        .image_env = (const char *const[]){"PYTHONPATHS=/other", "PYTHONPATH=/app", NULL},
        .limits = &(struct limits){{0}},
    });
    assert_string_equal(invocation.env.items[invocation.env.count - 1], "PYTHONPATH=.:/app");
}

TEST(the_built_in_crash_rules_are_well_formed)
{
    AUTO_JSON json_t *sets = crash_rule_sets(), *rules = json_array();
    const char *name;
    json_t *set;
    json_object_foreach (sets, name, set)
        assert_null(crash_rules_add(rules, set, sets));
    assert_true(json_array_size(rules) > 0);
    AUTO_PROBLEM struct problem problem = {0};
    if (!shape_check(&(struct shape){SHAPE_ARRAY, .item = &crash_rule_shape}, rules, &problem))
        fail_msg("%s", problem.message);
}

TEST(versions_are_found_in_what_tools_print)
{
    static const char *const printed[][2] = {
        {"go version go1.19.8 linux/amd64\n", "1.19.8"},
        {"GNU bash, version 5.2.15(1)-release", "5.2.15"},
        {"openjdk version \"21\" 2023-09-19\nbuild 21.0+35", "21"},
        {"\nThis is perl 5, version 36 (v5.36.0).", "5.36.0"},
        {"tool 7.", "7"},
    };
    for (size_t i = 0; i < LENGTH_OF(printed); i++) {
        AUTO_FREE char *version = version_in(slice_of(printed[i][0]));
        assert_string_equal(version, printed[i][1]);
    }
    assert_null(version_in(slice_of("no number.")));
}

int main(void)
{
    return run_all_tests();
}
