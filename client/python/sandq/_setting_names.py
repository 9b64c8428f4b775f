"""The rows of common/config/table.c that only daemons read. One file may serve every program."""

# ruff: noqa: SIM905

# Those that take one value, and are no secret.
DAEMON_VALUES = """
    allow_install allow_unenforced blob_ttl_ms blobs compile_cache_mib deadline_ms endpoint_idle_ms
    endpoints endpoints_url engine engine_tls_dir event_bytes_per_second events fetch_timeout_ms
    first_uid http id image image_dir languages lease_ms log_format log_level max_blob_mib max_cpus
    max_disk_mib max_fetch_mib max_live_output_mib max_memory_mib max_output_bytes max_pids
    inbox_partitions max_poll_interval_ms
    max_sessions max_spool_mib max_timeout_ms memory_mib network oci_runtime overcommit_percent
    own_blobs placement_wait_ms prewarm profiles pull_timeout_ms redis_ca redis_cert redis_key
    redis_sentinel_user
    registry_auth reply_topics runtime s3_credentials_command s3_credentials_file s3_profile
    s3_endpoint s3_region slots spool_dir state_dir
    upload_wait_ms warm warm_mib warm_templates window_bytes window_jobs
""".split()

# Those that a file may repeat.
DAEMON_LISTS = """
    allow_image cdi_dir fetch_host fetch_private gpu label mount network_host network_private preload
    required_reuse_key tenant_flows tenant_jobs tenant_sessions volume
""".split()

# Those that also have a name that ends in `_file`.
DAEMON_SECRETS = """
    npm_registry npm_token pip_index redis redis_password redis_sentinel_password
    s3_access_key s3_secret_key s3_session_token
""".split()
