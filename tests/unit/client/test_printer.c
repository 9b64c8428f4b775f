#include "client/cli/batch/printer.h"

#include "tests/unit/unit.h"

enum {
    SLOTS = 6,
    HELD_BYTES = 5, /* two results, so that the rest go to the file */
};

/* Fills the slots that `order` names, each with its digit twice, and then gives up on the others. */
static void expect(bool ordered, const char *order, const char *before_giving_up, const char *in_the_end)
{
    char output[64] = "";
    FILE *out = fmemopen(output, sizeof output, "w");
    CLEANUP(printer_release) struct printer printer;
    printer_init(&printer, out, ordered, HELD_BYTES);
    struct output_slot *slots[SLOTS];
    for (size_t i = 0; i < SLOTS; i++)
        slots[i] = printer_reserve(&printer, i + 1);

    struct error error;
    for (; *order; order++) {
        char text[] = {*order, *order, '\0'};
        assert_int_equal(printer_fill(&printer, slots[*order - '0'], slice_of(text), &error), 0);
        assert_in_range(printer.held_bytes, 0, HELD_BYTES);
    }
    fflush(out);
    assert_string_equal(output, before_giving_up);
    assert_int_equal(printer_abandon(&printer, &error), 0);
    fclose(out);
    assert_string_equal(output, in_the_end);
    assert_int_equal(printer.slot_count, 0);
}

TEST(unordered_results_are_printed_at_once)
{
    expect(false, "302", "33\n00\n22\n", "33\n00\n22\n");
}

TEST(ordered_results_come_back_from_memory_and_from_the_file)
{
    const char *all = "00\n11\n22\n33\n44\n55\n";
    expect(true, "543210", all, all);
    expect(true, "415023", all, all);
}

TEST(giving_up_prints_what_was_held)
{
    expect(true, "5032", "00\n", "00\n22\n33\n55\n");
}

int main(void)
{
    return run_all_tests();
}
