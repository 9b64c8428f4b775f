/* Makes a unit test of a fuzz target, so that what was once found stays mended. It needs no libFuzzer. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

#include <glob.h>

enum {
    MAX_SEED_BYTES = 1 << 20,
};

TEST(every_seed_passes_whole_and_cut_short)
{
    glob_t seeds;
    assert_int_equal(glob(FUZZ_SEEDS "/*", 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        AUTO_BUFFER struct buffer seed = {0};
        struct error error;
        assert_true(buffer_read_file(&seed, seeds.gl_pathv[i], MAX_SEED_BYTES, &error) >= 0);
        for (size_t size = 0; size <= seed.size; size++)
            fuzz_one((struct slice){buffer_slice(&seed).data, size});
    }
    globfree(&seeds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_seed_passes_whole_and_cut_short)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
