#include "client/lib/batches/job_index.h"

#include "common/base/digest.h"
#include "common/json/text.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    FIRST_CAPACITY = 256,
};

void job_index_release(struct job_index *index)
{
    free(index->entries);
    free(index->by_digest);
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

int job_index_add(struct job_index *index, struct slice job, struct indexed_job place, struct error *error)
{
    if (index->count == index->capacity) {
        size_t capacity = FIRST_CAPACITY + index->capacity + index->capacity / 2;
        struct indexed_job *more =
            capacity <= UINT32_MAX ? reallocarray(index->entries, capacity, sizeof *more) : NULL;
        if (!more)
            return error_no_memory(error);
        index->entries = more;
        index->capacity = capacity;
    }
    struct indexed_job *entry = &index->entries[index->count++];
    *entry = place;
    return digest_of(job, &entry->digest, error);
}

static int compare_positions(const void *first, const void *second)
{
    const struct indexed_job *a = first, *b = second;
    if (a->topic != b->topic)
        return COMPARE(a->topic, b->topic);
    return a->partition != b->partition ? COMPARE(a->partition, b->partition) : COMPARE(a->offset, b->offset);
}

static int compare_digests(const void *first, const void *second, void *context)
{
    const struct indexed_job *entries = context;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return entries[a].digest != entries[b].digest ? COMPARE(entries[a].digest, entries[b].digest)
                                                  : COMPARE(a, b);
}

int job_index_sort(struct job_index *index, struct error *error)
{
    if (index->count == 0)
        return 0;
    qsort(index->entries, index->count, sizeof *index->entries, compare_positions);
    index->by_digest = calloc(index->count, sizeof *index->by_digest);
    if (!index->by_digest)
        return error_no_memory(error);
    for (uint32_t i = 0; i < index->count; i++)
        index->by_digest[i] = i;
    qsort_r(index->by_digest, index->count, sizeof *index->by_digest, compare_digests, index->entries);
    return 0;
}

int job_index_match(struct job_index *index, struct slice job, struct indexed_job **entry,
                    struct error *error)
{
    uint64_t digest;
    if (index->matched == index->count)
        return 0;
    if (digest_of(job, &digest, error) < 0)
        return -error->number;

    /* Among equal digests the matched entries come first, so one search finds the first unmatched entry. */
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct indexed_job *tried = &index->entries[index->by_digest[middle]];
        if (tried->digest < digest || (tried->digest == digest && (tried->flags & INDEXED_MATCHED)))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == index->count || index->entries[index->by_digest[low]].digest != digest)
        return 0;
    *entry = &index->entries[index->by_digest[low]];
    (*entry)->flags |= INDEXED_MATCHED;
    index->matched++;
    return 1;
}

struct indexed_job *job_index_find(const struct job_index *index, enum topic topic, int32_t partition,
                                   int64_t offset)
{
    const struct indexed_job wanted = {.topic = (uint8_t)topic, .partition = partition, .offset = offset};
    return index->count ? bsearch(&wanted, index->entries, index->count, sizeof wanted, compare_positions)
                        : NULL;
}
