#include "tests/unit/unit.h"

#include "common/base/buffer.h"
#include "worker/services/languages/catalog/java_names.h"

#define MAIN " public static void main(String[] args) {} "

static void expect(const char *code, const char *file, const char *main)
{
    CLEANUP(java_names_release) struct java_names names = java_names_of(slice_of(code));
    assert_string_equal(names.file, file);
    assert_string_equal(names.main, main);
}

TEST(the_public_type_names_the_file)
{
    expect("public final class App {" MAIN "}", "App.java", "App");
    expect("public record Pair<A>(A a) {" MAIN "}", "Pair.java", "Pair");
    expect("public enum Kind { A {}, B;" MAIN "}", "Kind.java", "Kind");
    expect("interface Plain {" MAIN "}", "Main.java", "Plain");
    expect("public @Note({A.class}) class Żuk {" MAIN "}", "Żuk.java", "Żuk");
}

TEST(the_package_is_part_of_the_name)
{
    expect("package a . /* b */ c\r\n;import x.record.Y; class App {" MAIN "}", "Main.java", "a.c.App");
}

TEST(comments_and_literals_are_no_decoys)
{
    expect("// public class A {\n/* public class B { */ class C {" MAIN "}", "Main.java", "C");
    expect("class A { String s = \"\\\"}\"; char c = '}', d = '\\''; } public class B {" MAIN "}", "B.java",
           "B");
    expect("class A { String s = \"\"\"\n\" } public class X {\"\"\"; } class B {" MAIN "}", "Main.java",
           "B");
}

TEST(the_type_with_main_is_started)
{
    expect("public class Solution {} class Check {" MAIN "}", "Solution.java", "Check");
    expect("class Outer { public static class Inner {" MAIN "} }", "Main.java", "Outer$Inner");
    expect("class Outer { static class Inner {" MAIN "}" MAIN "}", "Main.java", "Outer");
    expect("class A {" MAIN "} public class B {" MAIN "}", "B.java", "B");
    expect("public class A { static void main(int n) {} } class B { static void main(String... s) {} }",
           "A.java", "B");
    expect("class A { void f() { class Local {" MAIN "} } } class B {" MAIN "}", "Main.java", "B");
    expect("record R() {} void main() {}", "Main.java", "Main");
}

TEST(what_is_no_java_still_gets_names)
{
    const char *const broken[] = {"",         "}})) public class", "/* open",
                                  "\"open\\", "package ;",         "public class /"};
    for (size_t i = 0; i < LENGTH_OF(broken); i++)
        expect(broken[i], "Main.java", "Main");

    AUTO_BUFFER struct buffer code = {0};
    buffer_printf(&code, "public class A%0300d {}", 0);
    expect(code.data, "Main.java", "Main");
}

TEST(nesting_has_no_bound)
{
    AUTO_BUFFER struct buffer code = {0};
    for (int i = 0; i < 2000; i++)
        buffer_append_text(&code, i < 1000 ? "class Deep {" : "}");
    buffer_append_text(&code, "public class App {" MAIN "}");
    expect(code.data, "App.java", "App");
}

int main(void)
{
    return run_all_tests();
}
