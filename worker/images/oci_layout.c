#include "worker/images/oci_layout.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/linux/beneath.h"
#include "worker/images/tar_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define SEVERAL_IMAGES \
    "it holds several images, and none is tagged %s; save one alone, or import it by its tag"

enum {
    MAX_JSON_BYTES = 4 << 20, /* the most that registries accept */
    DIGITS = SHA256_TEXT_SIZE - 1,
    MAX_LAYERS = 256,
    MAX_INDEX_DEPTH = 4,
};

static bool is_digest(const char *text, const char *ending)
{
    return strspn(text, "0123456789abcdef") == DIGITS && strcmp(text + DIGITS, ending) == 0;
}

static int check_digest(int fd, const char *path, struct error *error)
{
    const char *name = basename(path);
    char digest[SHA256_TEXT_SIZE];
    if (!is_digest(name, "") && !is_digest(name, ".json"))
        return 0;
    if (tar_stream_file_digest(fd, digest, error) < 0)
        return -error->number;
    return strncmp(digest, name, DIGITS) == 0 ? 0 : error_set(error, EBADMSG, "it does not match its digest");
}

int oci_blob_open(int folder, const char *path, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = beneath_open(folder, path, O_RDONLY | O_NONBLOCK, LINKS_ROOTED);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %.200s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%.200s is not a file", path);
    return check_digest(fd, path, error) < 0 ? error_wrap(error, "%.200s", path) : TAKE_FD(fd);
}

static json_t *read_json(int folder, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = oci_blob_open(folder, path, error);
    if (fd < 0)
        return NULL;
    AUTO_FREE char *text = alloc_zeroed(MAX_JSON_BYTES + 1, 1);
    ssize_t size = read(fd, text, MAX_JSON_BYTES + 1);
    json_t *value = size >= 0 && size <= MAX_JSON_BYTES ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
    if (!value)
        error_set(error, EINVAL, "%.200s is not JSON of at most %d bytes", path, MAX_JSON_BYTES);
    return value;
}

static char *descriptor_path(const json_t *descriptor, struct error *error)
{
    static const char algorithm[] = "sha256:";
    const char *digest = json_member_string(descriptor, "digest");
    if (digest && strncmp(digest, algorithm, strlen(algorithm)) == 0 &&
        is_digest(digest + strlen(algorithm), ""))
        return alloc_printf("blobs/sha256/%s", digest + strlen(algorithm));
    error_set(error, EINVAL, "\"%.100s\" is not a SHA-256 digest", digest ? digest : "");
    return NULL;
}

/* Images use Go's names for architectures. Only these three differ from the kernel's. */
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

/* An image that names no platform runs on any. */
static bool fits_machine(const json_t *platform)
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
    AUTO_JSON json_t *list = read_json(folder, "manifest.json", &ignored);
    return json_member(json_array_get(list, 0), "Config") ? TAKE_PTR(list) : NULL;
}

static int read_docker(int folder, const json_t *list, const char *name, struct oci_manifest *manifest,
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
        string_list_add(&manifest->layers, json_string_value(json_array_get(layers, i)) ?: "");
    manifest->config = read_json(folder, json_member_string(image, "Config") ?: "", error);
    return manifest->config ? 0 : -error->number;
}

static json_t *read_descriptor(int folder, const json_t *descriptor, struct error *error)
{
    AUTO_FREE char *path = descriptor_path(descriptor, error);
    return path ? read_json(folder, path, error) : NULL;
}

/* Entries without tags are variants of one image, so the first that fits this machine is taken. */
static const json_t *choose_entry(const json_t *entries, const char *name, struct error *error)
{
    const json_t *first = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *annotations = json_member(entry, "annotations");
        if (!fits_machine(json_member(entry, "platform")))
            continue;
        if (has_text(annotations, name))
            return entry;
        if (!first)
            first = entry;
        else if (json_member(annotations, "org.opencontainers.image.ref.name"))
            is_ambiguous |= !json_equal(json_member(entry, "digest"), json_member(first, "digest"));
    }
    if (!first)
        error_set(error, ENOEXEC, "it holds no image for Linux on this machine's architecture");
    if (is_ambiguous)
        error_set(error, EINVAL, SEVERAL_IMAGES, name);
    return is_ambiguous ? NULL : first;
}

static int read_oci(int folder, const char *name, struct oci_manifest *manifest, struct error *error)
{
    AUTO_JSON json_t *document = read_json(folder, "index.json", error);
    for (int depth = 0; document && !json_member(document, "config"); depth++) {
        if (depth == MAX_INDEX_DEPTH)
            return error_set(error, ELOOP, "its indexes are nested more than %d deep", MAX_INDEX_DEPTH);
        AUTO_JSON json_t *index = document;
        const json_t *entry = choose_entry(json_member(index, "manifests"), name, error);
        document = entry ? read_descriptor(folder, entry, error) : NULL;
    }
    if (!document)
        return -error->number;

    const json_t *layers = json_member(document, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        char *path = descriptor_path(json_array_get(layers, i), error);
        if (!path)
            return -error->number;
        string_list_take(&manifest->layers, path);
    }
    manifest->config = read_descriptor(folder, json_member(document, "config"), error);
    return manifest->config ? 0 : -error->number;
}

bool oci_layout_is_present(int folder)
{
    struct error ignored;
    AUTO_JSON json_t *list = read_docker_list(folder);
    AUTO_CLOSE int marker = oci_blob_open(folder, "oci-layout", &ignored);
    return list || marker >= 0;
}

int oci_manifest_read(int folder, const char *name, struct oci_manifest *manifest, struct error *error)
{
    /* Newer Dockers write both formats, and their OCI index may list platforms that they did not save. */
    AUTO_JSON json_t *list = read_docker_list(folder);
    if (list ? read_docker(folder, list, name, manifest, error) : read_oci(folder, name, manifest, error))
        return -error->number;
    if (manifest->layers.count > MAX_LAYERS)
        return error_set(error, E2BIG, "it has more than %d layers", MAX_LAYERS);
    if (!fits_machine(manifest->config))
        return error_set(error, ENOEXEC, "it is for %.40s/%.40s, which this machine is not",
                         json_member_string(manifest->config, "os") ?: "",
                         json_member_string(manifest->config, "architecture") ?: "");
    return 0;
}

void oci_manifest_release(struct oci_manifest *manifest)
{
    json_decref(manifest->config);
    string_list_release(&manifest->layers);
}
