#include "worker/services/languages/cache.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/log/log.h"
#include "common/loop/offload.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/cache_store.h"
#include "worker/services/languages/invocation.h"

enum {
    CLAIM_RETRY_MS = 500,
    KEY_DIGEST_LETTERS = 32,
    BUILD_SHM_MIB = 1,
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
    CACHE_CLAIMING,
    CACHE_BUILDING,
    CACHE_PUBLISHING,
    CACHE_READY,
    CACHE_FAILED,
};

struct cache {
    struct runtime *runtime;
    const struct language *language;
    const char *headers;
    bool is_learnt;
    const char *root;
    char *key, *dir;
    enum cache_state state;
    struct trigger *retry;
    struct sandbox *sandbox;

    /* The store's calls block, so they run on a thread, which writes these three. */
    struct offload *store_call;
    int lock_fd;
    int outcome;
    struct error error;
};

static void settle(struct cache *cache, const char *failure)
{
    if (failure)
        log_warning("%s compiles without its cache, which could not be built: %s", cache->language->name,
                    failure);
    cache->state = failure ? CACHE_FAILED : CACHE_READY;
    sandbox_destroy(TAKE_PTR(cache->sandbox));
    close_at(&cache->lock_fd);
}

static void call_store(void *context)
{
    struct cache *cache = context;
    cache->outcome =
        cache->state == CACHE_CLAIMING
            ? cache_store_claim(cache->root, cache->key, cache->is_learnt, &cache->lock_fd, &cache->error)
            : cache_store_publish(cache->root, cache->key, &cache->error);
}

static void start_store_call(void *context)
{
    struct cache *cache = context;
    if (!offload_start(cache->store_call))
        settle(cache, "no thread could be started");
}

static void on_build_end(void *context, struct program_end *end)
{
    struct cache *cache = context;
    if (end->limit_hit != LIMIT_NONE || end->exit_code != 0) {
        AUTO_FREE char *failure =
            end->limit_hit != LIMIT_NONE
                ? alloc_printf("it hit its %s", limit_name(end->limit_hit))
                : alloc_printf("exit code %d: %s", end->exit_code, buffer_slice(&end->err.head).data);
        settle(cache, failure);
        return;
    }
    sandbox_destroy(TAKE_PTR(cache->sandbox));
    cache->state = CACHE_PUBLISHING;
    start_store_call(cache);
}

static void on_lost(void *cache, UNUSED enum sandbox_loss loss, const char *reason)
{
    settle(cache, reason);
}

/* At the path that jobs will see, since a tool may record it. */
static void build(struct cache *cache)
{
    const struct language *language = cache->language;
    log_info("building a cache of %s, once%s", language->name,
             cache->is_learnt ? "" : "; its jobs wait for that");
    AUTO_FREE char *partial = alloc_printf("%s/%s" CACHE_STORE_PARTIAL, cache->root, cache->key);
    const struct sandbox_spec spec = {
        .limits = build_limits,
        .workdir = "/workspace",
        .image = HOST_IMAGE,
        .shm_mib = BUILD_SHM_MIB,
        .mounts = &(struct mount_spec){.host_dir = partial, .path = cache->dir},
        .mount_count = 1,
    };
    cache->state = CACHE_BUILDING;
    cache->sandbox = sandbox_new(cache->runtime, &spec, on_lost, cache);

    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = cache->language,
        .words = cache->language->cache_build,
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

static void on_store_answer(void *context)
{
    struct cache *cache = context;
    if (cache->outcome < 0)
        settle(cache, cache->error.message);
    else if (cache->state == CACHE_PUBLISHING || cache->outcome == CLAIM_READY)
        settle(cache, NULL);
    else if (cache->outcome == CLAIM_BUSY)
        trigger_after(cache->retry, CLAIM_RETRY_MS);
    else
        build(cache);
}

static char *key_of(const struct cache_recipe *wanted)
{
    const struct language *language = wanted->language;
    AUTO_BUFFER struct buffer recipe = {0};
    const json_t *parts[] = {language->cache_build, language->compile_env, language->env};
    for (size_t i = 0; i < LENGTH_OF(parts); i++)
        json_text_append(&recipe, parts[i] ? parts[i] : json_null());
    buffer_printf(&recipe, "%s%s", buffer_slice(&language->cache_driver).data, wanted->headers ?: "");
    alloc_require(!recipe.failed);
    char digest[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&recipe), digest);
    return alloc_printf("%s-%s-%.*s", language->name, wanted->version, KEY_DIGEST_LETTERS, digest);
}

struct cache *cache_new(struct event_base *base, struct runtime *runtime, const char *root,
                        const struct cache_recipe *recipe)
{
    struct cache *cache = NEW(struct cache);
    *cache = (struct cache){
        .runtime = runtime,
        .language = recipe->language,
        .headers = recipe->headers,
        .is_learnt = recipe->is_learnt,
        .root = root,
        .key = key_of(recipe),
        .retry = trigger_new(base, start_store_call, cache),
        .store_call = offload_new(base, call_store, on_store_answer, cache),
        .lock_fd = -1,
    };
    cache->dir = alloc_printf(CACHE_MOUNT_DIR "/%s", cache->key);
    start_store_call(cache);
    return cache;
}

void cache_destroy(struct cache *cache)
{
    if (!cache)
        return;
    offload_destroy(cache->store_call);
    trigger_destroy(cache->retry);
    sandbox_destroy(cache->sandbox);
    close_at(&cache->lock_fd);
    free(cache->key);
    free(cache->dir);
    free(cache);
}

bool cache_is_settled(const struct cache *cache)
{
    return cache->state == CACHE_READY || cache->state == CACHE_FAILED;
}

const char *cache_dir(const struct cache *cache)
{
    return cache->state == CACHE_READY ? cache->dir : NULL;
}
