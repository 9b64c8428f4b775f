#include "worker/services/packages/installer.h"

#include "common/json/text.h"
#include "generated/public_indexes.h"
#include "tests/unit/unit.h"
#include "worker/services/mirror/certificates.h"
#include "worker/services/tool_config/tool_config.h"

#define CERTIFICATE "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

static void assert_config(const char *text, const char *section, const char *expected)
{
    AUTO_JSON json_t *config = json_object();
    tool_config_parse(slice_of(text), section, config);
    AUTO_FREE char *found = json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS);
    assert_string_equal(found, expected);
}

TEST(pips_files_have_sections_and_continued_lines)
{
    assert_config("[other]\nx = 1\n[global]\r\n# y = 2\nIndex_URL: http://a/?b=c\r\nextra =\n  one\n  two\n",
                  "global", "{\"extra\":\"one\\ntwo\",\"index-url\":\"http://a/?b=c\"}");
}

TEST(npms_files_have_scopes_quotes_and_lists)
{
    assert_config("; no=1\n@a_b:registry = 'http://a/'\n ca[]=\"x\\ny\"\nca[]=z", "",
                  "{\"@a_b:registry\":\"http://a/\",\"ca\":\"x\\ny\\nz\"}");
}

TEST(only_certificates_are_taken_from_a_bundle)
{
    AUTO_BUFFER struct buffer found = {0};
    certificates_append(&found, "note\n" CERTIFICATE "-----BEGIN CERTIFICATE-----\ncut short\n"
                                "-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n" CERTIFICATE);
    assert_string_equal(found.data, CERTIFICATE CERTIFICATE);
}

/* The variables and the indexes that the installer is given, on a machine with this variable and no files. */
static void assert_setup(const struct installer *installer, const char *name, const char *value,
                         const char *expected_variables, const char *expected_indexes)
{
    clearenv();
    setenv("PIP_CONFIG_FILE", "/dev/null", 1);
    setenv("npm_config_globalconfig", "/dev/null", 1);
    setenv(name, value, 1);
    struct error error;
    CLEANUP(tool_setup_release) struct tool_setup setup = {0};
    CLEANUP(index_list_release) struct index_list indexes = {0};
    assert_int_equal(installer->configure(&(struct settings){0}, &setup, &indexes, &error), 0);

    AUTO_BUFFER struct buffer variables = {0};
    AUTO_BUFFER struct buffer found = {0};
    for (size_t i = 0; i < setup.env.count; i++)
        buffer_printf(&variables, "%s ", setup.env.items[i]);
    for (size_t i = 0; i < indexes.count; i++) {
        const struct package_index *index = &indexes.items[i];
        buffer_printf(&found, "%s=%s,%s ", index->name, index->url, index->files_host.host);
        assert_null(index->authorization);
    }
    assert_contains(buffer_slice(&variables).data, expected_variables);
    assert_string_equal(found.data, expected_indexes);
}

TEST(the_public_index_brings_its_files_host_and_no_other_does)
{
    assert_setup(&pip_installer, "PIP_EXTRA_INDEX_URL", "http://me:secret@a.test:81/simple?token=secret",
                 "PIP_EXTRA_INDEX_URL=http://127.0.0.1:61080/-/pip/1/ ",
                 "0=" PUBLIC_PIP_INDEX "/," PUBLIC_PIP_FILES_HOST
                 " 1=http://a.test:81/simple/," PUBLIC_PIP_FILES_HOST " ");
    assert_setup(&pip_installer, "PIP_INDEX_URL", "https://a.test/",
                 "PIP_INDEX_URL=http://127.0.0.1:61080/-/pip/0/ ", "0=https://a.test/, ");
}

TEST(npm_expands_variables_in_its_registry)
{
    assert_setup(&npm_installer, "NPM_CONFIG_REGISTRY", "https://token@a.test${PIP_CONFIG_FILE}/", "",
                 "=https://a.test/dev/null/, ");
}

int main(void)
{
    return run_all_tests();
}
