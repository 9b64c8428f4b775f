/*
 * Programs in a batch tend to start with the same #include lines. A list that keeps coming is learnt: its
 * cache is built in the background, and no job waits for it.
 */
#include "worker/services/languages/toolchain_cache/cache_set.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/catalog/invocation.h"
#include "worker/services/languages/toolchain_cache/cache_folder.h"
#include "worker/services/languages/toolchain_cache/leading_headers.h"

enum {
    LOCK_RETRY_MS = 500,
    KEY_DIGEST_LETTERS = 32,
    BUILD_SHM_MIB = 1,
    USES_TO_LEARN = 4,
    MAX_LEARNT = 8,
};

static const struct limits build_limits = {{
    [LIMIT_TIMEOUT_MS] = 600000,
    [LIMIT_CPU_MS] = LIMIT_UNSET,
    [LIMIT_MEMORY_MIB] = 2048,
    [LIMIT_CPUS] = 2000,
    [LIMIT_PIDS] = 256,
    [LIMIT_DISK_MIB] = 1024,
    [LIMIT_OUTPUT_BYTES] = 300, /* for the log */
}};

enum cache_state {
    CACHE_LOCKING,
    CACHE_BUILDING,
    CACHE_PUBLISHING,
    CACHE_READY,
    CACHE_FAILED,
};

struct toolchain_cache {
    SLIST_ENTRY(toolchain_cache) link;
    const struct cache_set *set;
    const struct language *language;
    char *headers;  /* NULL, or the standard input of the build command */
    bool is_learnt; /* jobs' code chose it, so it is built only while the cache folder has room */
    char *key, *dir;
    enum cache_state state;
    struct trigger *retry;
    struct sandbox *sandbox;

    /* Calls to the cache folder block, so they run on a thread, which writes the three members below. */
    struct offload *disk_call;
    int lock_fd;
    int outcome;
    struct error error;
};

static void finish(struct toolchain_cache *cache, const char *failure)
{
    if (failure)
        log_warning("%s compiles without its cache, which could not be built: %s", cache->language->name,
                    failure);
    cache->state = failure ? CACHE_FAILED : CACHE_READY;
    sandbox_destroy(TAKE_PTR(cache->sandbox));
    close_at(&cache->lock_fd);
}

static void call_disk(void *context)
{
    struct toolchain_cache *cache = context;
    cache->outcome = cache->state == CACHE_LOCKING
                         ? cache_folder_lock(cache->set->root, cache->key, cache->is_learnt, &cache->lock_fd,
                                             &cache->error)
                         : cache_folder_publish(cache->set->root, cache->key, &cache->error);
}

static void start_disk_call(void *context)
{
    struct toolchain_cache *cache = context;
    if (!offload_start(cache->disk_call))
        finish(cache, "no thread could be started");
}

static void on_build_end(void *context, struct program_end *end)
{
    struct toolchain_cache *cache = context;
    if (end->limit_hit != LIMIT_NONE || end->exit_code != 0) {
        AUTO_FREE char *failure =
            end->limit_hit != LIMIT_NONE
                ? alloc_printf("it hit its %s", limit_name(end->limit_hit))
                : alloc_printf("exit code %d: %s", end->exit_code, buffer_slice(&end->err.head).data);
        finish(cache, failure);
        return;
    }
    sandbox_destroy(TAKE_PTR(cache->sandbox));
    cache->state = CACHE_PUBLISHING;
    start_disk_call(cache);
}

static void on_lost(void *cache, UNUSED enum sandbox_loss loss, const char *reason)
{
    finish(cache, reason);
}

/* The cache is built at the path that jobs will see, since a tool may record that path. */
static void build(struct toolchain_cache *cache)
{
    const struct language *language = cache->language;
    log_info("building a cache of %s, once%s", language->name,
             cache->is_learnt ? "" : "; its jobs wait for that");
    AUTO_FREE char *partial = alloc_printf("%s/%s" CACHE_FOLDER_PARTIAL, cache->set->root, cache->key);
    const struct sandbox_spec spec = {
        .limits = build_limits,
        .workdir = "/workspace",
        .image = HOST_IMAGE,
        .shm_mib = BUILD_SHM_MIB,
        .mounts = &(struct mount_spec){.host_dir = partial, .path = cache->dir},
        .mount_count = 1,
    };
    cache->state = CACHE_BUILDING;
    cache->sandbox = sandbox_new(cache->set->runtime, &spec, on_lost, cache);

    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = language,
        .words = language->cache_build,
        .is_compile = true,
        .file = language->cache_driver_name,
        .image = HOST_IMAGE,
        .limits = &build_limits,
        .cache_dir = cache->dir,
    });
    const struct program_spec program = {
        .argv = string_list_items(&invocation.argv),
        .env = string_list_items(&invocation.env),
        .input = slice_of(cache->headers),
        .code_name = language->cache_driver_name,
        .code = language->cache_driver_name ? buffer_slice(&language->cache_driver) : (struct slice){0},
        .limits = build_limits,
    };
    sandbox_run(cache->sandbox, &program, on_build_end, cache);
}

static void on_disk_call_done(void *context)
{
    struct toolchain_cache *cache = context;
    if (cache->outcome < 0)
        finish(cache, cache->error.message);
    else if (cache->state == CACHE_PUBLISHING || cache->outcome == LOCK_NOT_NEEDED)
        finish(cache, NULL);
    else if (cache->outcome == LOCK_BUSY)
        trigger_after(cache->retry, LOCK_RETRY_MS);
    else
        build(cache);
}

static char *key_of(const struct language *language, const char *version, const char *headers)
{
    AUTO_BUFFER struct buffer inputs = {0};
    const json_t *parts[] = {language->cache_build, language->compile_env, language->env};
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        json_text_append(&inputs, parts[i] ?: json_null());
    buffer_printf(&inputs, "%s%s", buffer_slice(&language->cache_driver).data, headers ?: "");
    alloc_require(!inputs.failed);
    char digest[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&inputs), digest);
    return alloc_printf("%s-%s-%.*s", language->name, version, KEY_DIGEST_LETTERS, digest);
}

/* Starts to look for the cache on disk, or to build it. Takes `headers`. */
static struct toolchain_cache *cache_new(struct cache_set *set, const struct language *language,
                                         const char *version, char *headers, bool is_learnt)
{
    struct toolchain_cache *cache = NEW(struct toolchain_cache);
    *cache = (struct toolchain_cache){
        .set = set,
        .language = language,
        .headers = headers,
        .is_learnt = is_learnt,
        .key = key_of(language, version, headers),
        .retry = trigger_new(set->base, start_disk_call, cache),
        .disk_call = offload_new(set->base, call_disk, on_disk_call_done, cache),
        .lock_fd = -1,
    };
    cache->dir = alloc_printf(CACHE_MOUNT_DIR "/%s", cache->key);
    set->learnt_count += is_learnt;
    SLIST_INSERT_HEAD(&set->caches, cache, link);
    start_disk_call(cache);
    return cache;
}

static void cache_destroy(struct toolchain_cache *cache)
{
    offload_destroy(cache->disk_call);
    trigger_destroy(cache->retry);
    sandbox_destroy(cache->sandbox);
    close_at(&cache->lock_fd);
    free(cache->headers);
    free(cache->key);
    free(cache->dir);
    free(cache);
}

static struct toolchain_cache *find(const struct cache_set *set, const struct language *language,
                                    const char *headers)
{
    struct toolchain_cache *cache = SLIST_FIRST(&set->caches);
    while (cache &&
           !(cache->language == language && slice_equal(slice_of(cache->headers), slice_of(headers))))
        cache = SLIST_NEXT(cache, link);
    return cache;
}

/* Returns how often the list has been seen. A new list takes the place of the rarest. */
static unsigned count_use(struct cache_set *set, const struct language *language, const char *headers)
{
    struct cache_candidate *rarest = set->candidates;
    for (struct cache_candidate *each = set->candidates; each < set->candidates + CACHE_SET_CANDIDATES;
         each++) {
        if (each->language == language && strcmp(each->headers, headers) == 0)
            return ++each->uses;
        if (each->uses < rarest->uses)
            rarest = each;
    }
    free(rarest->headers);
    *rarest = (struct cache_candidate){language, alloc_string(headers), 1};
    return 1;
}

bool cache_set_prepare(struct cache_set *set, const struct language *language, const char *version,
                       struct slice code)
{
    AUTO_FREE char *headers = language->caches_headers ? leading_headers_of(code) : NULL;
    if (language->caches_headers && !headers)
        return true;
    bool is_learnt = headers && strcmp(headers, ALL_HEADERS) != 0;
    struct toolchain_cache *cache = find(set, language, headers);
    if (!cache && (!is_learnt ||
                   (set->learnt_count < MAX_LEARNT && count_use(set, language, headers) >= USES_TO_LEARN)))
        cache = cache_new(set, language, version, TAKE_PTR(headers), is_learnt);
    return is_learnt || cache->state == CACHE_READY || cache->state == CACHE_FAILED;
}

const char *cache_set_dir(const struct cache_set *set, const struct language *language, struct slice code)
{
    AUTO_FREE char *headers = language->caches_headers ? leading_headers_of(code) : NULL;
    const struct toolchain_cache *cache = find(set, language, headers);
    return cache && cache->state == CACHE_READY ? cache->dir : NULL;
}

void cache_set_release(struct cache_set *set)
{
    for (struct toolchain_cache *cache; (cache = SLIST_FIRST(&set->caches));) {
        SLIST_REMOVE_HEAD(&set->caches, link);
        cache_destroy(cache);
    }
    for (size_t i = 0; i < CACHE_SET_CANDIDATES; i++)
        free(set->candidates[i].headers);
}
