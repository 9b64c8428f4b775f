/* Headers count as leading only where the compiler is sure to read them first. */
#include "common/base/cleanup.h"
#include "tests/unit/unit.h"
#include "worker/services/languages/toolchain_cache/leading_headers.h"

TEST(the_list_ends_at_the_first_doubt)
{
    static const char *const samples[][2] = {
        {"#include <bits/stdc++.h>\n#include <map>\n", ALL_HEADERS},
        {"/* a\n*/ // b\r\n\n # include<bits/stdc++.h> // c\n", ALL_HEADERS},
        {"#include <stdio.h>\r\n\r\n#include <map>\r\nint a;\n#include <set>\n", "stdio.h\nmap\n"},
        {"#include <map>\n#include <mine.h>\n#include <set>\n", "map\n"},
        {"#include <map>\n#define _GLIBCXX_DEBUG\n#include <set>\n", "map\n"},
        {"#include <map> // \\\n#include <set>\n", "map\n"},
        {"#include <map> /*\n#include <set>\n*/", "none"},
        {"#pragma GCC optimize(\"O3\")\n#include <bits/stdc++.h>\n", "none"},
        {"// \\\n#include <map>\n", "none"},
        {"// \r#define A\n#include <map>\n", "none"},
        {"/*\n#include <map>\n", "none"},
        {"#include \"map\"\n", "none"},
        {"#include <map memory>\n", "none"},
        {"#include <>\n", "none"},
        {"#include <map", "none"},
        {"#include <stdio.h>\n#include <cmath>\n", "none"},
        {"", "none"},
    };
    for (size_t i = 0; i < LENGTH_OF(samples); i++) {
        AUTO_FREE char *headers = leading_headers_of(slice_of(samples[i][0]));
        assert_string_equal(headers ?: "none", samples[i][1]);
    }
}

int main(void)
{
    return run_all_tests();
}
