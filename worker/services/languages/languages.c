#include "worker/services/languages/languages.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/protocol/needs.h"
#include "worker/services/languages/catalog/invocation.h"
#include "worker/services/languages/compile_cache.h"
#include "worker/services/languages/probes.h"
#include "worker/services/languages/toolchain_cache/cache_folder.h"
#include "worker/services/languages/toolchain_cache/cache_set.h"

#include <sys/mount.h>

struct languages {
    struct runtime *runtime;
    struct catalog catalog;
    struct probes *probes;

    char *cache_root; /* NULL where there can be no caches, and `no_caches` may then say why */
    struct error no_caches;
    char *ready_caches;
    struct mount_spec cache_mount;
    struct cache_set caches;
    struct compile_cache compile_cache;
};

static bool has_cached_toolchain(const struct languages *languages, const struct language *language)
{
    if (!language->cache_build)
        return false;
    const char *program = json_string_value(json_array_get(language->compile ?: language->cache_build, 0));
    const char *host_path = program[0] == '/' ? program : language->host_path;
    return runtime_has_program(languages->runtime, program) || (host_path && access(host_path, X_OK) == 0);
}

/* A read-only mount of a host's folder needs Linux 5.12, which nothing else here does. */
static bool can_mount_caches(void)
{
    return mount_setattr(-1, "", 0, NULL, 0) == 0 || errno != ENOSYS;
}

/* The folder is opened at the start, since a session's mounts are fixed before its languages are known. */
static void open_cache_folder(struct languages *languages, const struct settings *settings)
{
    bool is_wanted = false;
    for (const struct language *language = languages->catalog.items; language->name; language++)
        is_wanted |= has_cached_toolchain(languages, language);
    if (!is_wanted || !can_mount_caches() ||
        cache_folder_open(settings, &languages->cache_root, &languages->no_caches) < 0)
        return;
    languages->ready_caches = alloc_printf("%s/" CACHE_FOLDER_READY, languages->cache_root);
    languages->cache_mount =
        (struct mount_spec){.host_dir = languages->ready_caches, .path = CACHE_MOUNT_DIR, .read_only = true};
}

int languages_open(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                   struct languages **languages, struct error *error)
{
    AUTO_CATALOG struct catalog catalog = {0};
    if (catalog_load(&catalog, settings->languages, error) < 0)
        return -error->number;
    struct languages *made = NEW(struct languages);
    made->runtime = runtime;
    made->catalog = TAKE_AND_LEAVE(catalog, (struct catalog){0});
    made->probes = probes_new(base, settings, runtime, &made->catalog);
    if (strcmp(settings->runtime, "native") == 0)
        open_cache_folder(made, settings);
    made->caches = (struct cache_set){.base = base, .runtime = runtime, .root = made->cache_root};
    compile_cache_init(&made->compile_cache, (size_t)settings->compile_cache_mib << 20);
    *languages = made;
    return 0;
}

void languages_close(struct languages *languages)
{
    if (!languages)
        return;
    cache_set_release(&languages->caches);
    compile_cache_release(&languages->compile_cache);
    probes_destroy(languages->probes);
    catalog_release(&languages->catalog);
    free(languages->cache_root);
    free(languages->ready_caches);
    free(languages);
}

bool languages_probe(struct languages *languages)
{
    bool has_ended = true;
    for (const struct language *language = languages->catalog.items; language->name; language++)
        has_ended &= probes_start(languages->probes, language);
    return has_ended;
}

const struct language *languages_find(const struct languages *languages, const char *name,
                                      struct problem *problem)
{
    const struct language *found = catalog_find(&languages->catalog, name);
    if (found)
        return found;
    AUTO_BUFFER struct buffer known = {0};
    for (const struct language *language = languages->catalog.items; language->name; language++)
        buffer_printf(&known, "%s%s", known.size > 0 ? ", " : "", language->name);
    problem_set(problem, PROBLEM_UNKNOWN_LANGUAGE, "language", "'%s' is not a known language; they are %s",
                name, buffer_slice(&known).data);
    return NULL;
}

bool languages_knows_image(struct languages *languages, const struct language *language)
{
    return !probes_decide_image(languages->probes, language) || probes_start(languages->probes, language);
}

const char *languages_image_for(const struct languages *languages, const struct language *language)
{
    return probes_result(languages->probes, language)->image;
}

/* The probes must have seen the same toolchain as the job will. */
static bool may_have_cache(const struct languages *languages, const struct language *language,
                           const char *image)
{
    return language->cache_build && image_is_host(image) &&
           image_is_host(runtime_default_image(languages->runtime)) &&
           !languages_image_for(languages, language);
}

static bool needs_cache(const struct language *language, const struct probe_result *result)
{
    return result->version &&
           (!language->cache_from_version || strverscmp(result->version, language->cache_from_version) >= 0);
}

const struct mount_spec *languages_cache_mount(struct languages *languages, const struct language *language,
                                               const char *image)
{
    for (const struct language *other = languages->catalog.items; other->name; other++) {
        const struct probe_result *result = probes_result(languages->probes, other);
        if (languages->cache_root && (!language || language == other) &&
            may_have_cache(languages, other, image) && (!result->version || needs_cache(other, result)))
            /* The user may delete the cache folder, and that must cost only speed. */
            return access(languages->ready_caches, F_OK) == 0 ? &languages->cache_mount : NULL;
    }
    return NULL;
}

bool languages_prepare_cache(struct languages *languages, const struct language *language, const char *image,
                             struct slice code)
{
    if (!may_have_cache(languages, language, image))
        return true;
    if (!probes_start(languages->probes, language))
        return false;
    const struct probe_result *result = probes_result(languages->probes, language);
    if (!needs_cache(language, result))
        return true;
    if (!languages->cache_root) {
        if (TAKE_AND_LEAVE(languages->no_caches.number, 0))
            log_warning("%s compiles without its cache: %s", language->name, languages->no_caches.message);
        return true;
    }
    return cache_set_prepare(&languages->caches, language, result->version, code);
}

const char *languages_cache_dir(const struct languages *languages, const struct language *language,
                                const char *image, struct slice code)
{
    return image_is_host(image) ? cache_set_dir(&languages->caches, language, code) : NULL;
}

const char *languages_version(const struct languages *languages, const struct language *language)
{
    return probes_result(languages->probes, language)->version;
}

const json_t *languages_command_crash_rules(const struct languages *languages)
{
    return languages->catalog.shell_crash_rules;
}

struct compile_cache *languages_compile_cache(struct languages *languages)
{
    return &languages->compile_cache;
}

static void add_offer(struct buffer *words, const char *name, bool available)
{
    needs_add(words, NEED_KNOWN_LANGUAGE, name);
    if (available)
        needs_add(words, NEED_LANGUAGE, name);
}

void languages_add_offers(const struct languages *languages, struct buffer *words)
{
    for (const struct language *language = languages->catalog.items; language->name; language++) {
        bool available = !probes_result(languages->probes, language)->is_missing;
        add_offer(words, language->name, available);
        for (size_t alias = 0; alias < json_array_size(language->aliases); alias++)
            add_offer(words, json_string_value(json_array_get(language->aliases, alias)), available);
    }
}

json_t *languages_describe(const struct languages *languages)
{
    json_t *list = json_array();
    for (const struct language *language = languages->catalog.items; language->name; language++) {
        const struct probe_result *result = probes_result(languages->probes, language);
        if (!result->is_missing)
            json_array_append_new(list,
                                  json_pack("{ss ss?}", "name", language->name, "version", result->version));
    }
    return list;
}
