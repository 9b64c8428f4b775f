/* What a worker says of itself: its offers for placement, and its description for cluster.status. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/protocol/needs.h"
#include "worker/executor/allocation.h"
#include "worker/executor/executor.h"
#include "worker/services/blobs/blobs.h"

struct images {
    struct string_list names;
    bool pulls;
};

/* Redis cannot match a glob of --allow-image, so the worker then offers any image and checks each job. */
static void add_image_offers(const struct executor *executor, const struct images *images,
                             struct buffer *words)
{
    const struct setting_list *allowed = &executor->settings->allow_image;
    for (size_t i = 0; i < images->names.count; i++)
        if (policy_allows_image(&executor->policy, images->names.items[i]))
            needs_add(words, NEED_IMAGE, images->names.items[i]);
    needs_add(words, NEED_IMAGE, runtime_default_image(executor->services.runtime));

    if (images->pulls && allowed->count == 0)
        needs_add(words, NEED_IMAGE, OFFER_ANY);
    for (size_t i = 0; images->pulls && i < allowed->count; i++)
        needs_add(words, NEED_IMAGE, strpbrk(allowed->items[i], "*?[") ? OFFER_ANY : allowed->items[i]);
}

static bool can_have_image(const struct executor *executor, const struct images *images, const char *name)
{
    for (size_t i = 0; i < images->names.count; i++)
        if (strcmp(images->names.items[i], name) == 0)
            return true;
    return images->pulls || strcmp(name, runtime_default_image(executor->services.runtime)) == 0;
}

/* A profile that lacks only a label or a GPU is offered as known, so its jobs wait for another worker. */
static void add_profile_offers(const struct executor *executor, const struct profile *profile,
                               const struct images *images, struct buffer *words)
{
    const char *image = json_member_string(profile->sandbox, "image");
    AUTO_PROBLEM struct problem problem = {0};
    uint64_t gpus = 0;
    bool is_offered = allocation_supports_profile(executor, profile, &gpus, &problem) &&
                      (!image || can_have_image(executor, images, image));
    if (is_offered || problem.code == PROBLEM_NO_CAPACITY)
        needs_add(words, NEED_KNOWN_PROFILE, profile->name);
    if (is_offered)
        needs_add(words, NEED_PROFILE, profile->name);
    if (is_offered && image)
        needs_add(words, NEED_PROFILE_HAS_IMAGE, profile->name);
    if (is_offered && gpus)
        needs_add(words, NEED_PROFILE_HAS_GPUS, profile->name);
}

void executor_add_offers(const struct executor *executor, struct buffer *words)
{
    const struct settings *settings = executor->settings;
    languages_add_offers(executor->services.languages, words);
    struct images images = {0};
    images.pulls = runtime_list_images(executor->services.runtime, &images.names);
    add_image_offers(executor, &images, words);
    for (size_t i = 0; i < executor->profiles->count; i++)
        add_profile_offers(executor, &executor->profiles->items[i], &images, words);
    string_list_release(&images.names);
    if (settings->endpoints)
        needs_add(words, NEED_SERVICE, SERVICE_ENDPOINTS);
    if (blobs_has_store(executor->services.blobs))
        needs_add(words, NEED_SERVICE, SERVICE_BLOBS);
    if (settings->fetch_host.count > 0)
        needs_add(words, NEED_SERVICE, SERVICE_FETCH);
    for (size_t i = 0; i < executor->policy.volume_count; i++)
        if (executor->policy.volumes[i].name)
            needs_add(words, NEED_VOLUME, executor->policy.volumes[i].name);
    if (settings->network >= NETWORK_ALLOW)
        needs_add(words, NEED_NETWORK, "allow");
    if (settings->network >= NETWORK_FULL)
        needs_add(words, NEED_NETWORK, "full");
    for (size_t i = 0; i < settings->label.count; i++)
        needs_add(words, NEED_LABEL, settings->label.items[i]);
    gpus_add_needs(&executor->gpus, gpus_all(&executor->gpus), words);
}

void executor_add_busy(const struct executor *executor, struct buffer *words)
{
    gpus_add_needs(&executor->gpus, executor->gpus.leased, words);
    for (size_t i = 0; executor->gpus.leased && i < executor->profiles->count; i++) {
        const struct profile *profile = &executor->profiles->items[i];
        AUTO_PROBLEM struct problem ignored = {0};
        uint64_t gpus = 0;
        if (allocation_supports_profile(executor, profile, &gpus, &ignored) && (gpus & executor->gpus.leased))
            needs_add(words, NEED_PROFILE, profile->name);
    }
}

static json_t *amount(int64_t limit, size_t used)
{
    return json_pack("{sI sI}", "limit", (json_int_t)limit, "used", (json_int_t)used);
}

static json_t *strings_to_json(const struct setting_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_from_bytes(slice_of(list->items[i])));
    return array;
}

static json_t *profile_names(const struct profiles *profiles)
{
    json_t *names = json_array();
    for (size_t i = 0; i < profiles->count; i++)
        json_array_append_new(names, json_string(profiles->items[i].name));
    return names;
}

json_t *executor_describe(const struct executor *executor)
{
    const struct settings *settings = executor->settings;
    struct error error;
    bool healthy = executor_check_health(executor, &error) == 0;
    json_t *description = alloc_checked(json_pack("{ss ss}", "id", settings->id, "version", SANDQ_VERSION));
    json_object_set_new(description, "runtime",
                        json_pack("{ss sb so?}", "name", settings->runtime, "healthy", healthy, "reason",
                                  healthy ? NULL : json_from_bytes(slice_of(error.message))));
    json_object_set_new(description, "slots", amount(settings->slots, executor->slots_used));
    json_object_set_new(description, "sessions", amount(settings->max_sessions, executor->sessions.count));
    const struct memory_figures memory = executor_measure_memory(executor);
    json_object_set_new(description, "memory_mib", amount(memory.bound >> 20, (size_t)(memory.used >> 20)));
    json_object_set_new(description, "short_of_memory", json_boolean(executor_is_short_of_memory(executor)));
    json_object_set_new(description, "languages", languages_describe(executor->services.languages));
    json_object_set_new(description, "labels", strings_to_json(&settings->label));
    json_object_set_new(description, "gpus", strings_to_json(&settings->gpu));
    json_object_set_new(description, "profiles", profile_names(executor->profiles));
    json_object_set_new(description, "blobs", json_boolean(blobs_has_store(executor->services.blobs)));
    json_object_set_new(description, "endpoints", json_boolean(settings->endpoints));
    json_object_set_new(description, "unenforced",
                        limit_names_to_json(runtime_unenforced(executor->services.runtime)));
    return description;
}
