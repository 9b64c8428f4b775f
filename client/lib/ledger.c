#include "client/lib/ledger.h"

#include "common/base/digest.h"
#include "common/json/text.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    FIRST_CAPACITY = 256,
};

void ledger_release(struct ledger *ledger)
{
    free(ledger->entries);
    free(ledger->by_digest);
}

static int digest_of(struct slice job, uint64_t *digest, struct error *error)
{
    AUTO_BUFFER struct buffer compact = {0};
    json_text_append_compact(&compact, job);
    char text[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&compact), text);
    text[2 * sizeof *digest] = '\0';
    *digest = strtoull(text, NULL, 16);
    return compact.failed ? error_no_memory(error) : 0;
}

int ledger_add(struct ledger *ledger, struct slice job, struct entry place, struct error *error)
{
    if (ledger->count == ledger->capacity) {
        size_t capacity = FIRST_CAPACITY + ledger->capacity + ledger->capacity / 2;
        struct entry *more =
            capacity <= UINT32_MAX ? reallocarray(ledger->entries, capacity, sizeof *more) : NULL;
        if (!more)
            return error_no_memory(error);
        ledger->entries = more;
        ledger->capacity = capacity;
    }
    struct entry *entry = &ledger->entries[ledger->count++];
    *entry = place;
    return digest_of(job, &entry->digest, error);
}

static int compare_places(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (a->topic != b->topic)
        return COMPARE(a->topic, b->topic);
    return a->partition != b->partition ? COMPARE(a->partition, b->partition) : COMPARE(a->offset, b->offset);
}

static int compare_digests(const void *first, const void *second, void *context)
{
    const struct entry *entries = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return entries[a].digest != entries[b].digest ? COMPARE(entries[a].digest, entries[b].digest)
                                                  : COMPARE(a, b);
}

int ledger_close(struct ledger *ledger, struct error *error)
{
    if (ledger->count == 0)
        return 0;
    qsort(ledger->entries, ledger->count, sizeof *ledger->entries, compare_places);
    ledger->by_digest = calloc(ledger->count, sizeof *ledger->by_digest);
    if (!ledger->by_digest)
        return error_no_memory(error);
    for (uint32_t i = 0; i < ledger->count; i++)
        ledger->by_digest[i] = i;
    qsort_r(ledger->by_digest, ledger->count, sizeof *ledger->by_digest, compare_digests, ledger->entries);
    return 0;
}

int ledger_claim(struct ledger *ledger, struct slice job, struct entry **entry, struct error *error)
{
    uint64_t digest;
    if (ledger->claimed == ledger->count)
        return 0;
    if (digest_of(job, &digest, error) < 0)
        return -error->number;

    /* Among equal digests the claimed ones come first, so one search finds the first that is free. */
    size_t low = 0, high = ledger->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct entry *tried = &ledger->entries[ledger->by_digest[middle]];
        if (tried->digest < digest || (tried->digest == digest && (tried->flags & ENTRY_CLAIMED)))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == ledger->count || ledger->entries[ledger->by_digest[low]].digest != digest)
        return 0;
    *entry = &ledger->entries[ledger->by_digest[low]];
    (*entry)->flags |= ENTRY_CLAIMED;
    ledger->claimed++;
    return 1;
}

struct entry *ledger_find(const struct ledger *ledger, enum topic topic, int32_t partition, int64_t offset)
{
    const struct entry wanted = {.topic = (uint8_t)topic, .partition = partition, .offset = offset};
    return ledger->count ? bsearch(&wanted, ledger->entries, ledger->count, sizeof wanted, compare_places)
                         : NULL;
}
