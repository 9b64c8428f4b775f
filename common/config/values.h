/* The value of every setting, as the programs read them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LEAST_MAX_RECORD_BYTES = 256 << 10, /* the parts of a result that are never cut need this much */
};

enum program {
    PROGRAM_DISPATCHER = 1 << 0,
    PROGRAM_WORKER = 1 << 1,
    PROGRAM_CLIENT = 1 << 2,
};

/* A setting that may be given many times. */
struct setting_list {
    char **items;
    size_t count;
};

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_AUTO, /* text on a terminal */
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

enum kafka_protocol {
    KAFKA_PLAINTEXT,
    KAFKA_SSL,
    KAFKA_SASL_PLAINTEXT,
    KAFKA_SASL_SSL,
};

enum network_policy {
    NETWORK_NONE,
    NETWORK_ALLOW,
    NETWORK_FULL,
};

enum {
    MAX_SETTINGS = 128,
};

struct setting_set {
    bool has_row[MAX_SETTINGS];
};

/* Library code never prints, so it gives the program what the operator should know. */
struct warning_handler {
    void (*warn)(void *context, const char *message); /* or NULL */
    void *context;
};

/* Text that has no default is NULL when not set. */
struct settings {
    char *config;
    char *kafka;
    char *redis;
    char *namespace;
    bool create_topics;
    int64_t partitions;
    int64_t inbox_partitions;
    int64_t replication_factor;
    int64_t max_record_bytes;

    int kafka_protocol; /* enum kafka_protocol */
    char *kafka_mechanism, *kafka_user, *kafka_password, *kafka_token_file;
    char *kafka_ca, *kafka_cert, *kafka_key;
    struct setting_list kafka_property;
    char *redis_password;
    char *redis_sentinel_user, *redis_sentinel_password;
    char *redis_ca, *redis_cert, *redis_key;

    char *http;
    int log_level;  /* enum log_level */
    int log_format; /* enum log_format */
    int64_t lease_ms;

    int64_t placement_wait_ms;
    int64_t window_jobs;
    int64_t window_bytes;
    int64_t tenant_flows;
    char *reply_topics;
    int64_t max_poll_interval_ms;
    struct setting_list tenant_jobs;
    struct setting_list tenant_sessions;

    char *id;
    char *state_dir;
    int64_t slots;
    int64_t max_sessions;
    int64_t memory_mib;
    int64_t overcommit_percent;
    int64_t deadline_ms;
    char *runtime;
    char *image;
    struct setting_list allow_image;
    char *image_dir;
    char *engine;
    char *engine_tls_dir;
    char *oci_runtime;
    char *registry_auth;
    int64_t pull_timeout_ms;
    int64_t prewarm;
    char *languages;
    int64_t compile_cache_mib;
    struct setting_list volume;
    struct setting_list mount;
    struct setting_list label;
    struct setting_list gpu;
    bool warm;
    int64_t warm_templates;
    int64_t warm_mib;
    struct setting_list preload;
    struct setting_list cdi_dir;
    int network; /* enum network_policy */
    struct setting_list network_host;
    struct setting_list network_private;
    char *pip_index;
    char *npm_registry;
    char *npm_token;
    bool allow_install;
    bool allow_unenforced;
    int64_t first_uid;
    int64_t max_timeout_ms;
    int64_t max_memory_mib;
    int64_t max_cpus;
    int64_t max_pids;
    int64_t max_disk_mib;
    int64_t max_output_bytes;

    struct setting_list required_reuse_key;
    char *profiles;
    char *blobs;
    int64_t blob_ttl_ms;
    int64_t max_blob_mib;
    int64_t max_spool_mib;
    char *s3_endpoint;
    char *s3_region;
    char *s3_access_key;
    char *s3_secret_key;
    char *s3_credentials_file;
    char *s3_credentials_command;
    char *s3_profile;
    struct setting_list fetch_host;
    struct setting_list fetch_private;
    int64_t fetch_timeout_ms;
    int64_t max_fetch_mib;
    char *endpoints;
    char *endpoints_url;
    int64_t event_bytes_per_second;
    int64_t max_live_output_mib;
    bool events;
    int64_t upload_wait_ms;
    bool own_blobs;
    char *spool_dir;
    char *s3_session_token;
    int64_t endpoint_idle_ms;

    int64_t connect_timeout_ms;
    int64_t result_linger_ms;

    struct warning_handler warnings;
    struct setting_set given;
    char *secret_files[MAX_SETTINGS]; /* by row: the file that a secret was read from, or NULL */
};
