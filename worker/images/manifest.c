#include "worker/images/manifest.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/images/blob.h"

#include <sys/utsname.h>

#define SEVERAL_IMAGES \
    "it holds several images, and none is tagged %s; save one alone, or import it by its tag"

enum {
    MAX_LAYERS = 256,
    MAX_INDEX_DEPTH = 4,
};

/* Images use Go's names, which for other machines are the kernel's. */
static bool is_our_architecture(struct slice architecture)
{
    static const char *const names[][2] = {
        {"x86_64", "amd64"}, {"aarch64", "arm64"}, {"loongarch64", "loong64"}};
    struct utsname system = {0};
    uname(&system);
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(system.machine, names[i][0]) == 0 && slice_is(architecture, names[i][1]))
            return true;
    return slice_is(architecture, system.machine);
}

/* What names no platform may be for any. */
static bool runs_here(const json_t *platform)
{
    struct slice os = json_slice(json_member(platform, "os"));
    struct slice architecture = json_slice(json_member(platform, "architecture"));
    return (os.size == 0 || slice_is(os, "linux")) &&
           (architecture.size == 0 || is_our_architecture(architecture));
}

static bool has_text(const json_t *collection, const char *text)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)collection, key, value)
        if (slice_is(json_slice(value), text))
            return true;
    for (size_t i = 0; i < json_array_size(collection); i++)
        if (slice_is(json_slice(json_array_get(collection, i)), text))
            return true;
    return false;
}

/* NULL unless the folder is from `docker save`. A root file system may have a manifest.json of its own. */
static json_t *read_docker_list(int folder)
{
    struct error ignored;
    AUTO_JSON json_t *list = blob_read_json(folder, "manifest.json", &ignored);
    return json_member(json_array_get(list, 0), "Config") ? TAKE_PTR(list) : NULL;
}

static int read_docker(int folder, const json_t *list, const char *name, struct manifest *manifest,
                       struct error *error)
{
    const json_t *image = json_array_size(list) == 1 ? json_array_get(list, 0) : NULL;
    for (size_t i = 0; !image && i < json_array_size(list); i++)
        if (has_text(json_member(json_array_get(list, i), "RepoTags"), name))
            image = json_array_get(list, i);
    if (!image)
        return error_set(error, EINVAL, SEVERAL_IMAGES, name);

    const json_t *layers = json_member(image, "Layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        string_list_take(&manifest->layers,
                         alloc_printf("%s", json_string_value(json_array_get(layers, i)) ?: ""));
    manifest->config = blob_read_json(folder, json_string_value(json_member(image, "Config")) ?: "", error);
    return manifest->config ? 0 : -error->number;
}

static json_t *follow(int folder, const json_t *descriptor, struct error *error)
{
    AUTO_FREE char *path = blob_path(descriptor, error);
    return path ? blob_read_json(folder, path, error) : NULL;
}

/* Entries without tags are one image's variants, of which the first that fits is the one to take. */
static const json_t *choose(const json_t *entries, const char *name, struct error *error)
{
    const json_t *first = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *notes = json_member(entry, "annotations");
        if (!runs_here(json_member(entry, "platform")))
            continue;
        if (has_text(notes, name))
            return entry;
        if (!first)
            first = entry;
        else if (json_member(notes, "org.opencontainers.image.ref.name"))
            is_ambiguous |= !json_equal(json_member(entry, "digest"), json_member(first, "digest"));
    }
    if (!first)
        error_set(error, ENOEXEC, "it holds no image for Linux on this machine's architecture");
    if (is_ambiguous)
        error_set(error, EINVAL, SEVERAL_IMAGES, name);
    return is_ambiguous ? NULL : first;
}

static int read_oci(int folder, const char *name, struct manifest *manifest, struct error *error)
{
    AUTO_JSON json_t *document = blob_read_json(folder, "index.json", error);
    for (int depth = 0; document && !json_member(document, "config"); depth++) {
        if (depth == MAX_INDEX_DEPTH)
            return error_set(error, ELOOP, "its indexes are nested more than %d deep", MAX_INDEX_DEPTH);
        AUTO_JSON json_t *index = document;
        const json_t *entry = choose(json_member(index, "manifests"), name, error);
        document = entry ? follow(folder, entry, error) : NULL;
    }
    if (!document)
        return -error->number;

    const json_t *layers = json_member(document, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        char *path = blob_path(json_array_get(layers, i), error);
        if (!path)
            return -error->number;
        string_list_take(&manifest->layers, path);
    }
    manifest->config = follow(folder, json_member(document, "config"), error);
    return manifest->config ? 0 : -error->number;
}

bool manifest_is_present(int folder)
{
    struct error ignored;
    AUTO_JSON json_t *list = read_docker_list(folder);
    AUTO_CLOSE int marker = blob_open(folder, "oci-layout", &ignored);
    return list || marker >= 0;
}

int manifest_read(int folder, const char *name, struct manifest *manifest, struct error *error)
{
    /* Newer Dockers write both, and their index may list platforms that they did not save. */
    AUTO_JSON json_t *list = read_docker_list(folder);
    if ((list ? read_docker(folder, list, name, manifest, error) : read_oci(folder, name, manifest, error)) <
        0)
        return -error->number;
    if (manifest->layers.count > MAX_LAYERS)
        return error_set(error, E2BIG, "it has more than %d layers", MAX_LAYERS);
    if (!runs_here(manifest->config))
        return error_set(error, ENOEXEC, "it is for %.40s/%.40s, which this machine is not",
                         json_string_value(json_member(manifest->config, "os")) ?: "",
                         json_string_value(json_member(manifest->config, "architecture")) ?: "");
    return 0;
}

void manifest_release(struct manifest *manifest)
{
    json_decref(manifest->config);
    string_list_release(&manifest->layers);
}
