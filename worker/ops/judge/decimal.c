/* Floating point decides where its error cannot matter, and integers of any size decide the rest. */
#include "worker/ops/judge/decimal.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <float.h>
#include <math.h>
#include <openssl/bn.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_EXPONENT = 1024, /* without this bound, a few bytes could make an integer of any size */
    TOLERANCE_TEXT_BYTES = 32,
};

/* The value is `digits` times ten to the `exponent`. */
struct decimal {
    BIGNUM *digits;
    long exponent;
};

static void decimal_release(struct decimal *number)
{
    BN_free(number->digits);
}

#define AUTO_DECIMAL CLEANUP(decimal_release)

DEFINE_CLEANUP(BN_CTX *, BN_CTX_free)

static bool read_approximately(const char *text, long double *number)
{
    char *end;
    *number = strtold(text, &end);
    return *text && !*end && !text[strspn(text, "0123456789+-.eE")] && isfinite(*number);
}

/* `text` is a number. False if its exponent is past the bound. */
static bool read_exactly(const char *text, struct decimal *number)
{
    text += *text == '+';
    size_t size = strcspn(text, "eE");
    long exponent = text[size] ? strtol(text + size + 1, NULL, 10) : 0;
    AUTO_FREE char *digits = alloc_copy(text, size);
    char *point = strchr(digits, '.');
    size_t places = point ? strlen(point + 1) : 0;
    if (point)
        memmove(point, point + 1, places + 1);
    alloc_require(BN_dec2bn(&number->digits, digits) > 0);
    if (BN_is_zero(number->digits))
        return true;
    if (exponent < -MAX_EXPONENT || exponent > MAX_EXPONENT)
        return false;
    number->exponent = exponent - (long)places;
    return true;
}

static void read_tolerance(double tolerance, struct decimal *number)
{
    char text[TOLERANCE_TEXT_BYTES];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, tolerance);
        if (strtod(text, NULL) == tolerance)
            break;
    }
    read_exactly(text, number);
}

/* Gives both numbers the lesser of their exponents, and keeps their values. */
static void align(struct decimal *one, struct decimal *other, BN_CTX *scratch)
{
    struct decimal *coarser = one->exponent > other->exponent ? one : other;
    long exponent = MIN(one->exponent, other->exponent);
    BN_CTX_start(scratch);
    BIGNUM *ten = BN_CTX_get(scratch), *places = BN_CTX_get(scratch), *factor = BN_CTX_get(scratch);
    alloc_require(
        factor && BN_set_word(ten, 10) && BN_set_word(places, (BN_ULONG)(coarser->exponent - exponent)) &&
        BN_exp(factor, ten, places, scratch) && BN_mul(coarser->digits, coarser->digits, factor, scratch));
    BN_CTX_end(scratch);
    coarser->exponent = exponent;
}

/* The signs are ignored. */
static bool is_at_most(struct decimal *one, struct decimal *other, BN_CTX *scratch)
{
    align(one, other, scratch);
    return BN_ucmp(one->digits, other->digits) <= 0;
}

static bool is_exactly_within(const char *actual, const char *expected, double tolerance)
{
    AUTO_DECIMAL struct decimal difference = {0}, right = {0}, allowed = {0};
    if (!read_exactly(actual, &difference) || !read_exactly(expected, &right))
        return false;
    CLEANUP(BN_CTX_free_at) BN_CTX *scratch = alloc_checked(BN_CTX_new());
    align(&difference, &right, scratch);
    alloc_require(BN_sub(difference.digits, difference.digits, right.digits));
    if (BN_is_zero(difference.digits))
        return true;

    read_tolerance(tolerance, &allowed);
    if (is_at_most(&difference, &allowed, scratch))
        return true;
    alloc_require(BN_mul(allowed.digits, allowed.digits, right.digits, scratch));
    allowed.exponent += right.exponent;
    return is_at_most(&difference, &allowed, scratch);
}

bool decimal_is_within(const char *actual, const char *expected, double tolerance)
{
    long double got, right;
    if (!read_approximately(actual, &got) || !read_approximately(expected, &right))
        return false;
    long double difference = fabsl(got - right), allowed = tolerance * fmaxl(1, fabsl(right));
    long double most_error = 4 * DBL_EPSILON * (fabsl(got) + fabsl(right) + allowed) + DBL_MIN;
    if (fabsl(difference - allowed) > most_error)
        return difference < allowed;
    return is_exactly_within(actual, expected, tolerance);
}
