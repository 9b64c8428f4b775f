#include "worker/runtime/engine/checkup.h"

#include "worker/runtime/engine/api/registry.h"

#define LINE "%-13s "

static const char *fact(const struct yard *yard, const char *name)
{
    const char *value = json_string_value(json_member(yard->monitor.info, name));
    return value ? value : "?";
}

static void on_settled(void *is_settled)
{
    *(bool *)is_settled = true;
}

static struct box *await_sandbox(struct yard *yard, const char *image, const struct engine_traits *traits)
{
    const struct sandbox_spec spec = {
        .limits = {{[LIMIT_MEMORY_MIB] = 64, [LIMIT_CPUS] = 1000, [LIMIT_PIDS] = 1, [LIMIT_DISK_MIB] = 1}},
        .workdir = DEFAULT_WORKDIR,
        .image = image,
    };
    AUTO_JSON json_t *blueprint = blueprint_for_sandbox(&spec, traits);
    bool is_settled = false;
    struct box *box = box_new(yard, blueprint, resources_of(&spec.limits, spec_has_bundles(&spec)), true,
                              on_settled, &is_settled);
    while (!is_settled)
        event_base_loop(yard->claims.base, EVLOOP_ONCE);
    return box;
}

/* `unmetered` gets the limits that a sandbox works only without. */
static bool try_a_sandbox(struct yard *yard, const char *image, unsigned *unmetered, FILE *out)
{
    if (!registry_is_image_name(image)) {
        fprintf(out, LINE "NOT WORKING: '%s' is not the name of an image\n", "isolation", image);
        return false;
    }
    struct engine_traits traits = yard_traits(yard), strict = traits;
    strict.allows_unenforced = false;
    struct box *box = await_sandbox(yard, image, &strict);
    if (box->state != BOX_READY && box->refusal == FRAME_FATAL && traits.allows_unenforced) {
        box_destroy(box);
        box = await_sandbox(yard, image, &traits);
        *unmetered = engine_traits_unmetered(&traits);
    }

    bool works = box->state == BOX_READY;
    if (works)
        fprintf(out, LINE "working, with the image %s\n", "isolation", image);
    else
        fprintf(out, LINE "NOT WORKING: %s\n", "isolation", box->failure.message);
    if (!works && box->refusal == FRAME_NO_IMAGE)
        fputs("\nBuild the images of compose/images, or name another with --image.\n", out);
    box_destroy(box);
    return works;
}

bool checkup_run(struct yard *yard, const char *image, FILE *out)
{
    const struct monitor *monitor = &yard->monitor;
    fprintf(out, LINE "%s, at %s\n", "runtime", monitor->settings->runtime, yard->api.address.url);
    if (monitor->health == HEALTH_DOWN) {
        fprintf(out, LINE "NOT WORKING: %s\n", "engine", monitor->reason.message);
        fputs("\nStart the engine (for Podman, `podman system service --time=0`), let this user open its\n"
              "socket, or say where it is with --engine.\n",
              out);
        return false;
    }
    fprintf(out, LINE "%s %s, API 1.%d, on Linux %s with cgroups v%s\n", "engine",
            yard->api.is_podman ? "Podman" : "Docker", fact(yard, "ServerVersion"), yard->api.minor_version,
            fact(yard, "KernelVersion"), fact(yard, "CgroupVersion"));
    const struct engine_traits traits = yard_traits(yard);
    fprintf(out, LINE "%s%s\n", "OCI runtime", traits.oci_runtime ?: fact(yard, "DefaultRuntime"),
            traits.is_gvisor ? ", which is gVisor" : "");
    unsigned unmetered = 0;
    if (monitor->health == HEALTH_UNFIT)
        fprintf(out, LINE "NOT WORKING: %s\n", "isolation", monitor->reason.message);
    else if (!try_a_sandbox(yard, image, &unmetered, out))
        return false;

    for (int limit = 0; limit <= LIMIT_OUTPUT_BYTES; limit++)
        fprintf(out, LINE "%s\n", limit_name(limit),
                *monitor->unenforced & LIMIT_BIT(limit) ? "NOT ENFORCED: the engine lacks its cgroup"
                : unmetered & LIMIT_BIT(limit)          ? "NOT ENFORCED: the OCI runtime shows no cgroup"
                                                        : "enforced");
    return monitor->health == HEALTH_UP && !*monitor->unenforced && !unmetered;
}
