#include "tests/unit/unit.h"
#include "worker/runtime/engine/container_config.h"

static const struct engine_traits docker = {.is_podman = false}, podman = {.is_podman = true};

static struct sandbox_spec usual_spec(void)
{
    return (struct sandbox_spec){
        .limits =
            {{[LIMIT_MEMORY_MIB] = 512, [LIMIT_CPUS] = 1000, [LIMIT_PIDS] = 128, [LIMIT_DISK_MIB] = 256}},
        .workdir = "/workspace",
        .image = "image",
    };
}

static void assert_host_config(const struct sandbox_spec *spec, const struct engine_traits *traits,
                               const char *name, const char *expected)
{
    AUTO_JSON json_t *config = config_for_sandbox(spec, traits);
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, json_member(json_member(config, "HostConfig"), name));
    assert_string_equal(text.data, expected);
}

TEST(gpus_are_asked_for_in_each_engines_way)
{
    struct sandbox_spec spec = usual_spec();
    spec.gpus = (const char *const[]){"1", "vendor.example/gpu=a", NULL};
    assert_host_config(&spec, &docker, "DeviceRequests",
                       "[{\"Driver\":\"cdi\",\"DeviceIDs\":[\"vendor.example/gpu=a\"]},"
                       "{\"DeviceIDs\":[\"1\"],\"Capabilities\":[[\"gpu\"]]}]");
    assert_host_config(&spec, &podman, "Devices",
                       "[{\"PathOnHost\":\"nvidia.com/gpu=1\"},{\"PathOnHost\":\"vendor.example/gpu=a\"}]");
}

TEST(a_tenant_has_a_parent_cgroup_in_each_managers_spelling)
{
    struct sandbox_spec spec = usual_spec();
    spec.tenant = "0c07ffff";
    struct engine_traits traits = {.has_cpu_cgroup = true};
    assert_host_config(&spec, &traits, "CgroupParent", "\"/docker/sandq-tenant7\"");
    traits.uses_systemd = true;
    assert_host_config(&spec, &traits, "CgroupParent", "\"system-sandq-tenant7.slice\"");
    traits.is_podman = true;
    assert_host_config(&spec, &traits, "CgroupParent", "\"machine-sandq-tenant7.slice\"");
}

TEST(no_image_can_ask_for_gpus_itself)
{
    const struct sandbox_spec spec = usual_spec();
    assert_host_config(&spec, &docker, "DeviceRequests", "[]");
    AUTO_JSON json_t *config = config_for_sandbox(&spec, &docker);
    assert_string_equal(json_string_value(json_array_get(json_member(config, "Env"), 0)),
                        "NVIDIA_VISIBLE_DEVICES=void");
}

TEST(the_oci_runtime_is_passed_on)
{
    const struct sandbox_spec spec = usual_spec();
    assert_host_config(&spec, &(struct engine_traits){.oci_runtime = "runsc"}, "Runtime", "\"runsc\"");
}

TEST(a_spare_serves_other_limits_but_no_other_disk)
{
    struct sandbox_spec spec = usual_spec();
    AUTO_JSON json_t *usual = config_for_sandbox(&spec, &docker);
    spec.limits.of[LIMIT_MEMORY_MIB] = spec.limits.of[LIMIT_PIDS] = 32;
    AUTO_JSON json_t *smaller = config_for_sandbox(&spec, &docker);
    spec.limits.of[LIMIT_DISK_MIB] = 32;
    AUTO_JSON json_t *other_disk = config_for_sandbox(&spec, &docker);
    assert_true(json_equal(usual, smaller));
    assert_false(json_equal(usual, other_disk));
}

static int check_image_with_volume(const struct sandbox_spec *spec, const char *path)
{
    struct error error;
    AUTO_JSON json_t *config = config_for_sandbox(spec, &docker);
    AUTO_JSON json_t *image = json_pack("{s{s{s{}}}}", "Config", "Volumes", path);
    return config_check_image(config, image, &error);
}

TEST(an_images_volume_may_not_touch_the_agent_or_a_subpath)
{
    struct sandbox_spec spec = usual_spec();
    assert_int_equal(check_image_with_volume(&spec, "/var/lib/data"), 0);
    assert_int_equal(check_image_with_volume(&spec, "/run/sandq"), -EINVAL);
    spec.mounts = &(struct mount_spec){.host_dir = "/host", .subpath = "part", .path = "/data"};
    spec.mount_count = 1;
    assert_int_equal(check_image_with_volume(&spec, "/var/lib/data"), -EINVAL);
}

int main(void)
{
    return run_all_tests();
}
