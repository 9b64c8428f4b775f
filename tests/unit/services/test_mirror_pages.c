/* The mirror's routes, its rewriting of pages, and its cache of links. */
#include "worker/services/mirror/format.h"

#include "common/alloc/alloc.h"
#include "tests/unit/unit.h"
#include "worker/services/mirror/link_cache.h"

static void assert_route(const char *target, const char *expected)
{
    struct error error;
    CLEANUP(index_list_release) struct index_list indexes = {0};
    index_list_add(&indexes, &pip_format, "0", "https://a.test/simple", false, &error);
    index_list_add(&indexes, &npm_format, "", "https://b.test/npm/", false, &error);
    index_list_add(&indexes, &npm_format, "@own", "https://c.test", false, &error);
    CLEANUP(mirror_route_release) struct mirror_route route = {0};
    AUTO_FREE char *found = mirror_route_find(&indexes, slice_of(target), &route)
                                ? alloc_printf("%s %s", route.page_url, route.file ?: "-")
                                : alloc_string("refused");
    assert_string_equal(found, expected);
}

TEST(a_path_names_a_package_or_one_of_its_files)
{
    assert_route("/-/pip/0/Zope._Interface/", "https://a.test/simple/zope-interface/ -");
    assert_route("/-/pip/0/a/1234/a-1%2Bcpu.whl.metadata", "https://a.test/simple/a/ 1234/a-1+cpu.whl");
    assert_route("/JSONStream", "https://b.test/npm/JSONStream -");
    assert_route("/@team%2fname", "https://b.test/npm/@team%2fname -");
    assert_route("/@own/name/-/name-1.0.0.tgz", "https://c.test/@own%2fname name-1.0.0.tgz");
}

TEST(no_other_path_has_a_route)
{
    static const char *const targets[] = {
        "/",           "/..",          "/%2e%2e",       "/a/b",          "/a?b",
        "/a%3fb",      "/a%23b",       "/a%00",         "/a%0d%0ab",     "/a%252fb",
        "/@a/..",      "/@/a",         "/@a",           "/-/whoami",     "/-/pip/0/",
        "/-/pip/1/a/", "/-/pip/0/../", "/-/pip/0/a/?b", "/-/pip/0/a;b/", "/-/pip//a/",
        "//b.test/a",  "/a%5c..",
    };
    for (size_t i = 0; i < LENGTH_OF(targets); i++)
        assert_route(targets[i], "refused");
    AUTO_FREE char *long_name = alloc_printf("/%0215d", 0);
    assert_route(long_name, "refused");
}

static void note_link(void *links, const struct package_link *link)
{
    buffer_printf(links, "%s %s%s\n", link->file, link->url, link->has_metadata ? " metadata" : "");
}

/* The output and then the links, or "unreadable". */
static char *rewrite(const struct index_format *format, const char *type, const char *text, size_t step)
{
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer links = {0};
    const struct package_page page = {"@s/a", "https://i.test/simple/a/", "M/", &output, note_link, &links};
    struct page_rewriter *rewriter = format->rewrite_page(type, &page);
    bool good = true;
    for (size_t at = 0, size = strlen(text); good && at < size; at += step)
        good = rewriter->feed(rewriter, (struct slice){text + at, size - at < step ? size - at : step});
    good = good && rewriter->finish(rewriter);
    rewriter->destroy(rewriter);
    return good ? alloc_printf("%s\n%s", output.data, buffer_slice(&links).data) : alloc_string("unreadable");
}

/* However the bytes arrive. */
static void assert_page(const struct index_format *format, const char *type, const char *text,
                        const char *expected)
{
    for (size_t step = 1; step <= strlen(text); step++) {
        AUTO_FREE char *found = rewrite(format, type, text, step);
        assert_string_equal(found, expected);
    }
}

TEST(an_html_page_keeps_only_its_links_to_distributions)
{
    assert_page(
        &pip_format, "text/html",
        "<!DOCTYPE html><html><head><title>secret</title></head><body><a href='/account'>me</a>\n"
        "<!-- <a href=\"old-1.whl\"> --><A HREF=../../f/a-1%2Bx.whl#sha256=00 data-yanked\n"
        " data-requires-python=\">=3, &lt;4\" data-core-metadata=true title=secret>secret</A><br/>\n"
        "<a href=\"//o.test/a-2.tar.gz?key=1&amp;b=2\" data-yanked='\"caf\xc3\xa9\"'>a</a></body></html>",
        "<!DOCTYPE html>\n"
        "<a href=\"M/72eb5d0e/a-1%2Bx.whl#sha256=00\" data-yanked=\"\" data-requires-python=\"&#62;=3, "
        "&#60;4\""
        " data-core-metadata=\"true\">a-1+x.whl</a>\n"
        "<a href=\"M/ef419ea2/a-2.tar.gz\" data-yanked=\"&#34;caf\xc3\xa9&#34;\">a-2.tar.gz</a>\n\n"
        "72eb5d0e/a-1+x.whl https://i.test/f/a-1%2Bx.whl metadata\n"
        "ef419ea2/a-2.tar.gz https://o.test/a-2.tar.gz?key=1&b=2\n");
    assert_page(&pip_format, "text/html", "<base href=\"https://o.test/\"><a href=\"a-2.tar.gz\">",
                "<!DOCTYPE html>\n<a href=\"M/ef419ea2/a-2.tar.gz\">a-2.tar.gz</a>\n\n"
                "ef419ea2/a-2.tar.gz https://o.test/a-2.tar.gz\n");
}

TEST(a_json_page_keeps_its_files_and_what_describes_them)
{
    assert_page(
        &pip_format, "application/vnd.pypi.simple.v1+json",
        "{\"meta\": {\"api-version\": \"1.0\"}, \"key\": [\"secret\", {\"files\": []}], \"files\": [\n"
        " {\"url\": \"/account\"}, {\"yanked\": \"\\\"], \\\\\", \"url\": \"\\/a-2.tar.gz\", "
        "\"core-metadata\": {}}]}",
        "{\"files\":[{\"yanked\":\"\\\"], \\\\\",\"url\":\"M/94356644/a-2.tar.gz\",\"core-metadata\":{}}],"
        "\"meta\":{\"api-version\":\"1.0\"}}\n"
        "94356644/a-2.tar.gz https://i.test/a-2.tar.gz metadata\n");
}

TEST(a_tarball_is_named_for_its_version)
{
    assert_page(
        &npm_format, "",
        "{\"readme\":\"secret\",\"versions\":{\"1.0.0+b\":{\"tarball\":1,\"dist\":{\"tarball\":\"/x?k=1\"}},"
        "\"2.0.0\":{\"dist\":{\"tarball\":\"https://o.test/y\"}}},\"dist-tags\":{\"latest\":\"2.0.0\"}}",
        "{\"versions\":{\"1.0.0+b\":{\"tarball\":1,\"dist\":{\"tarball\":\"M/a-1.0.0%2Bb.tgz\"}},"
        "\"2.0.0\":{\"dist\":{\"tarball\":\"M/a-2.0.0.tgz\"}}},\"dist-tags\":{\"latest\":\"2.0.0\"}}\n"
        "a-1.0.0+b.tgz https://i.test/x?k=1\na-2.0.0.tgz https://o.test/y\n");
    assert_page(&npm_format, "", "{\"versions\":{}}", "{\"versions\":{}}\n");
}

TEST(other_documents_are_unreadable)
{
    static const char *const texts[] = {"secret",
                                        "[1]",
                                        "{\"name\":\"secret\"}",
                                        "{\"versions\":1}",
                                        "{\"versions\":{}",
                                        "{\"versions\":{}}}"};
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        assert_page(&npm_format, "", texts[i], "unreadable");
}

TEST(an_entry_has_a_bound_and_a_skipped_member_needs_none)
{
    const int size = PAGE_MAX_ENTRY_BYTES + (1 << 20);
    AUTO_FREE char *entry = alloc_printf("{\"versions\":{\"1\":\"%*s\"}}", size, "");
    AUTO_FREE char *member = alloc_printf("{\"versions\":{},\"readme\":\"%*s\"}", size, "");
    AUTO_FREE char *refused = rewrite(&npm_format, "", entry, 16384);
    AUTO_FREE char *kept = rewrite(&npm_format, "", member, 16384);
    assert_string_equal(refused, "unreadable");
    assert_string_equal(kept, "{\"versions\":{}}\n");
}

TEST(a_long_html_page_is_not_held_whole_and_loses_no_link)
{
    enum {
        LINK_COUNT = 10000
    };
    AUTO_BUFFER struct buffer text = {0};
    for (int i = 0; i < LINK_COUNT; i++)
        buffer_printf(&text, "<a title=\">%*s\" href=\"a-%d.whl\">a</a><br>\n", 500 + i % 1000, "", i);
    assert_true(text.size > PAGE_MAX_ENTRY_BYTES);
    AUTO_FREE char *found = rewrite(&pip_format, "text/html", text.data, 16384);
    size_t count = 0;
    for (const char *at = found; *at; at++)
        count += *at == '>';
    assert_int_equal(count, 1 + 2 * LINK_COUNT);

    AUTO_FREE char *one_link = alloc_printf("<a href=\"%*s\">", PAGE_MAX_ENTRY_BYTES, "");
    AUTO_FREE char *refused = rewrite(&pip_format, "text/html", one_link, 1 << 20);
    assert_string_equal(refused, "unreadable");
}

TEST(links_are_replaced_and_expire_and_the_oldest_make_room)
{
    CLEANUP(link_cache_release) struct link_cache cache;
    link_cache_init(&cache);
    link_cache_add(&cache, "M/", &(struct package_link){.file = "a", .url = "old"}, 0);
    link_cache_add(&cache, "M/", &(struct package_link){.file = "a", .url = "new"}, 0);
    assert_string_equal(link_cache_find(&cache, "M/", "a", 1)->url, "new");
    assert_null(link_cache_find(&cache, "N/", "a", 1));
    assert_null(link_cache_find(&cache, "M/", "a", LINK_CACHE_KEEP_MS));

    AUTO_FREE char *half = alloc_printf("%*s", LINK_CACHE_MAX_BYTES / 2, "");
    link_cache_add(&cache, "M/", &(struct package_link){.file = "b", .url = half}, 0);
    link_cache_add(&cache, "M/", &(struct package_link){.file = "c", .url = half}, 0);
    assert_null(link_cache_find(&cache, "M/", "b", 1));
    assert_non_null(link_cache_find(&cache, "M/", "c", 1));
}

int main(void)
{
    return run_all_tests();
}
