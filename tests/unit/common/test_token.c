#include "common/kafka/token.h"
#include "tests/unit/unit.h"

TEST(a_jwt_tells_its_expiry_and_its_principal)
{
    /* The payload is {"sub":"a?>~~","exp":1700000000.5}, whose digits differ between the two alphabets. */
    struct token_claims claims =
        token_claims_of(BYTES("e30.eyJzdWIiOiJhPz5-fiIsImV4cCI6MTcwMDAwMDAwMC41fQ.c2ln"));
    assert_int_equal(claims.expires_ms, INT64_C(1700000000000));
    assert_string_equal(claims.principal, "a?>~~");
}

TEST(any_other_token_tells_nothing)
{
    const char *const tokens[] = {
        "opaque",  "a.b",     "..",        "a.!.c",
        "a.e30.c", "a.W10.c", "a.b.c.d.e", "a.eyJzdWIiOiJhXG5iIiwiZXhwIjoxZTMwfQ.c"};
    for (size_t i = 0; i < LENGTH_OF(tokens); i++) {
        struct token_claims claims = token_claims_of(slice_of(tokens[i]));
        assert_int_equal(claims.expires_ms, 0);
        assert_string_equal(claims.principal, "unknown");
    }
}

int main(void)
{
    return run_all_tests();
}
