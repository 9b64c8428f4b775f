/* The images, volumes and labels that the operator lets a job ask for. */
#pragma once

#include "common/config/settings.h"
#include "common/protocol/problem.h"

struct volume {
    char *name; /* NULL for a --mount, which every sandbox gets */
    char *host_dir;
    char *path; /* in the sandbox; only for a --mount */
    bool read_only;
};

struct policy {
    const struct settings *settings;
    struct volume *volumes;
    size_t volume_count;
};

/* Reads the --volume and --mount settings. */
int policy_open(struct policy *policy, const struct settings *settings, struct error *error);
void policy_release(struct policy *policy);

const struct volume *policy_find_volume(const struct policy *policy, const char *name);
bool policy_allows_image(const struct policy *policy, const char *image);
bool policy_has_label(const struct policy *policy, const char *label);
