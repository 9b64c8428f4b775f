#include "dispatcher/flows/flow_key.h"

#include "common/base/utf8.h"
#include "common/json/text.h"
#include "common/protocol/job.h"

#include <ctype.h>

#define FNV_BASIS UINT64_C(0xCBF29CE484222325)
#define FNV_PRIME UINT64_C(0x100000001B3)

enum field {
    TENANT,
    SESSION,
    REUSE_KEY,
    OP,
    CODE,
    LANGUAGE,
    SANDBOX,
    LIMITS,
    COMPARE,
    FILES,
    ATTACHMENTS,
    CASES,
    FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT + 1] = {
    "tenant",  "session", "reuse_key", "op",    "code",        "language",
    "sandbox", "limits",  "compare",   "files", "attachments", "cases",
};

/* FNV-1a, with a byte after each part. Two flows of a tenant that collide merely share a window. */
static void hash_bytes(uint64_t *hash, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        *hash = (*hash ^ (unsigned char)bytes.data[i]) * FNV_PRIME;
    *hash = (*hash ^ UINT8_MAX) * FNV_PRIME;
}

static void hash_number(uint64_t *hash, unsigned number)
{
    hash_bytes(hash, (struct slice){&(char){(char)number}, 1});
}

/* Sets a bit for each of two members that any item of the array has. */
static unsigned find_mentions(struct slice items, const char *first, const char *second)
{
    unsigned mentions = 0;
    for (struct slice item, found[2]; (item = json_text_take_item(&items)).data;) {
        json_text_members(item, (const char *[]){first, second, NULL}, found);
        mentions |= (found[0].data ? 1U : 0) | (found[1].data ? 2U : 0);
    }
    return mentions;
}

/* Limits within a factor of two share a flow, so that a limit of its own for each job makes few flows. */
static unsigned memory_class_of(struct slice limits)
{
    struct slice digits = json_text_member(limits, "memory_mib");
    uint32_t mib = 0;
    for (size_t i = 0; i < digits.size && isdigit((unsigned char)digits.data[i]); i++)
        mib = 10 * mib + (uint32_t)(digits.data[i] - '0');
    return mib == 0 ? 0 : (unsigned)(32 - __builtin_clz(mib));
}

static void hash_sandbox(uint64_t *hash, struct slice sandbox)
{
    static const char *const names[] = {"volumes", "network", "profile", "image", "labels", "gpus", NULL};
    struct slice found[LENGTH_OF(names)], *volumes = &found[0], *network = &found[1];
    json_text_members(sandbox, names, found);
    for (struct slice volume; (volume = json_text_take_item(volumes)).data;)
        hash_bytes(hash, json_text_member(volume, "name"));
    /* A list of allowed hosts is one need, whatever the hosts are. */
    if (slice_starts_with(*network, "{"))
        network->size = 1;
    for (size_t i = 1; names[i]; i++)
        hash_bytes(hash, found[i]);
}

static void hash_needs(uint64_t *hash, const struct slice *fields)
{
    hash_bytes(hash, fields[OP]);
    hash_number(hash, fields[CODE].data != NULL);
    hash_bytes(hash, fields[LANGUAGE]);
    hash_bytes(hash, json_text_member(json_text_member(fields[COMPARE], "checker"), "language"));
    hash_sandbox(hash, fields[SANDBOX]);
    hash_number(hash, memory_class_of(fields[LIMITS]));
    hash_number(hash, find_mentions(fields[FILES], "blob", "url") |
                          find_mentions(fields[ATTACHMENTS], "blob", "url"));
    hash_number(hash, find_mentions(fields[CASES], "stdin_blob", "expected_blob") != 0);
}

/* These operations may name a session, but do not wait for its jobs. */
static bool is_outside_sessions(struct slice op_text)
{
    AUTO_JSON json_t *decoded = NULL;
    struct slice op = json_text_string(op_text, &decoded);
    return slice_is(op, "blob.put") || slice_is(op, "blob.get") || slice_is(op, "cancel") ||
           slice_is(op, "session.list") || slice_is(op, "cluster.status");
}

/* Returns false for a stateless job. A session's jobs must share a flow, however they spell its name. */
static bool hash_session(uint64_t *hash, const struct slice *fields)
{
    AUTO_JSON json_t *decoded_session = NULL;
    AUTO_JSON json_t *decoded_key = NULL;
    struct slice session = json_text_string(fields[SESSION], &decoded_session);
    struct slice reuse_key = json_text_string(fields[REUSE_KEY], &decoded_key);
    char derived[DERIVED_NAME_SIZE];
    if (!session.data && reuse_key.data) {
        session_of_reuse_key(reuse_key, derived);
        session = slice_of(derived);
    }
    if (!session.data || is_outside_sessions(fields[OP]))
        return false;
    hash_bytes(hash, session);
    return true;
}

static void write_hexadecimal(char *digits, uint64_t hash)
{
    for (int i = TENANT_NAME_SIZE - 2; i >= 0; i--, hash >>= 4)
        digits[i] = "0123456789abcdef"[hash & 0xF];
}

struct flow_key flow_key_of(struct slice record)
{
    struct slice fields[FIELD_COUNT];
    json_text_members(utf8_skip_byte_order_mark(record), field_names, fields);

    uint64_t tenant_hash = FNV_BASIS, flow_hash = FNV_BASIS;
    AUTO_JSON json_t *decoded = NULL;
    struct slice tenant = json_text_string(fields[TENANT], &decoded);
    hash_bytes(&tenant_hash, tenant.data ? tenant : slice_of(DEFAULT_TENANT));
    if (!hash_session(&flow_hash, fields))
        hash_needs(&flow_hash, fields);

    struct flow_key key = {.name[TENANT_NAME_SIZE - 1] = ':'};
    write_hexadecimal(key.name, tenant_hash);
    write_hexadecimal(key.name + TENANT_NAME_SIZE, flow_hash);
    return key;
}
