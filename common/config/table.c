#include "common/config/table.h"

#include "common/base/cleanup.h"
#include "common/base/name.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define DAY_MS (INT64_C(24) * 3600 * 1000)

enum {
    DISPATCHER = PROGRAM_DISPATCHER,
    WORKER = PROGRAM_WORKER,
    DAEMONS = PROGRAM_DISPATCHER | PROGRAM_WORKER,
    EVERYONE = DAEMONS | PROGRAM_CLIENT,
    MAX_NAME_SIZE = 100,
    SLOTS_PER_CPU = 2,
};

/* Such a name becomes a part of topic names, Redis keys and file names. */
static const char *check_name(const char *text)
{
    size_t size = strspn(text, ALPHANUMERIC "._-");
    if (!isalnum((unsigned char)text[0]) || size > MAX_NAME_SIZE || text[size] != '\0')
        return "must be 1 to 100 letters, digits, '.', '_' or '-', and start with a letter or a digit";
    return NULL;
}

static void compute_id(char *text, size_t size)
{
    char host[HOST_NAME_MAX + 1] = "";
    bool usable = gethostname(host, sizeof host - 1) == 0 && !check_name(host);
    snprintf(text, size, "%s-%d", usable ? host : "worker", (int)getpid());
}

static void compute_slots(char *text, size_t size)
{
    cpu_set_t cpus;
    long count =
        sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN);
    snprintf(text, size, "%ld", SLOTS_PER_CPU * count);
}

static const char *const log_levels[] = {
    [LOG_LEVEL_DEBUG] = "debug", [LOG_LEVEL_INFO] = "info",    [LOG_LEVEL_WARNING] = "warning",
    [LOG_LEVEL_ERROR] = "error", [LOG_LEVEL_ERROR + 1] = NULL,
};

static const char *const kafka_protocols[] = {[KAFKA_PLAINTEXT] = "plaintext",
                                              [KAFKA_SSL] = "ssl",
                                              [KAFKA_SASL_PLAINTEXT] = "sasl_plaintext",
                                              [KAFKA_SASL_SSL] = "sasl_ssl",
                                              NULL};

static const char *const log_formats[] = {
    [LOG_FORMAT_AUTO] = "auto", [LOG_FORMAT_TEXT] = "text", [LOG_FORMAT_JSON] = "json", NULL};

static const char *const network_policies[] = {
    [NETWORK_NONE] = "none", [NETWORK_ALLOW] = "allow", [NETWORK_FULL] = "full", NULL};

#define FIELD(kind, member) .type = (kind), .offset = offsetof(struct settings, member)
#define TEXT(member, word) FIELD(SETTING_TEXT, member), .placeholder = (word)
#define NUMBER(member, low, high) \
    FIELD(SETTING_NUMBER, member), .placeholder = "N", .least = (low), .most = (high)
#define LIST(member, word) FIELD(SETTING_LIST, member), .placeholder = (word)
#define SWITCH(member) FIELD(SETTING_SWITCH, member)
#define CHOICE(member, word, list) FIELD(SETTING_CHOICE, member), .placeholder = (word), .choices = (list)

const struct setting setting_table[] = {
    {"config", EVERYONE, TEXT(config, "FILE"), .section = "Servers",
     .help = "A file of `name = value` lines with any of these settings."},
    {"kafka", EVERYONE, TEXT(kafka, "HOST:PORT,..."), .by_default = "127.0.0.1:9092",
     .help = "Kafka's bootstrap servers."},
    {"redis", DAEMONS, TEXT(redis, "URL"), .by_default = "redis://127.0.0.1:6379", .secrecy = SECRET_IN_URL,
     .help = "Redis 6.2 or newer, or Valkey: redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], "
             "redis+sentinel://HOST:PORT,.../MASTER or redis+cluster://HOST:PORT,... Write rediss for TLS."},
    {"namespace", EVERYONE, TEXT(namespace, "NAME"), .by_default = "sandq", .check = check_name,
     .help =
         "The prefix of every topic, Redis key and the consumer group, so that clusters can share servers."},
    {"create-topics", EVERYONE, SWITCH(create_topics), .by_default = "true",
     .help = "Create missing topics."},
    {"partitions", EVERYONE, NUMBER(partitions, 1, 1024), .by_default = "4",
     .help = "The partitions of each topic that is created. Dispatchers share them, and each one adds to "
             "the broker's work for every job."},
    {"inbox-partitions", DAEMONS, NUMBER(inbox_partitions, 1, 1024), .by_default = "64",
     .help = "The partitions of the inbox topic, when it is created. A waiting client reads one of them."},
    {"replication-factor", EVERYONE, NUMBER(replication_factor, 0, 32), .by_default = "0",
     .help = "The replicas of each topic that is created. 0 means three, or fewer on a smaller cluster. With "
             "three or more, a write must reach two."},
    {"max-record-bytes", EVERYONE, NUMBER(max_record_bytes, LEAST_MAX_RECORD_BYTES, 64 * MIB),
     .by_default = "1000000",
     .help = "The size of the largest job or result. Give all programs the same value. New topics are "
             "created to fit it. An existing topic needs a max.message.bytes that is 48588 higher."},

    {"kafka-protocol", EVERYONE, CHOICE(kafka_protocol, "NAME", kafka_protocols), .by_default = "plaintext",
     .section = "Secure connections",
     .help = "How Kafka is reached: plaintext, ssl, sasl_plaintext or sasl_ssl."},
    {"kafka-mechanism", EVERYONE, TEXT(kafka_mechanism, "NAME"), .by_default = "PLAIN",
     .help = "The SASL mechanism, such as PLAIN or SCRAM-SHA-512."},
    {"kafka-user", EVERYONE, TEXT(kafka_user, "NAME"), .help = "The user for SASL."},
    {"kafka-password", EVERYONE, TEXT(kafka_password, "TEXT"), .secrecy = SECRET_WHOLE,
     .help = "The password of kafka-user."},
    {"kafka-token-file", EVERYONE, TEXT(kafka_token_file, "FILE"),
     .help = "A file with an OAUTHBEARER token, which is read again before the token expires. It makes "
             "OAUTHBEARER the default mechanism, and sasl_ssl the default protocol."},
    {"kafka-ca", EVERYONE, TEXT(kafka_ca, "FILE"),
     .help = "The authorities that brokers' certificates must come from, in PEM; the system's by default."},
    {"kafka-cert", EVERYONE, TEXT(kafka_cert, "FILE"), .help = "This program's own certificate, in PEM."},
    {"kafka-key", EVERYONE, TEXT(kafka_key, "FILE"), .help = "The private key of kafka-cert."},
    {"kafka-property", EVERYONE, LIST(kafka_property, "NAME=VALUE"), .secrecy = SECRET_IN_PAIRS,
     .help = "Any property of librdkafka. It overrides the value that sandq would set."},
    {"redis-password", DAEMONS, TEXT(redis_password, "TEXT"), .secrecy = SECRET_WHOLE,
     .help = "Redis's password, in place of one in the URL."},
    {"redis-sentinel-user", DAEMONS, TEXT(redis_sentinel_user, "NAME"),
     .help = "The user of redis-sentinel-password."},
    {"redis-sentinel-password", DAEMONS, TEXT(redis_sentinel_password, "TEXT"), .secrecy = SECRET_WHOLE,
     .help = "The Sentinels' password. Without it, a Sentinel that wants a login gets Redis's."},
    {"redis-ca", DAEMONS, TEXT(redis_ca, "FILE"),
     .help = "For rediss://, the authorities that the server's certificate must come from; the system's by "
             "default."},
    {"redis-cert", DAEMONS, TEXT(redis_cert, "FILE"), .help = "This daemon's own certificate, in PEM."},
    {"redis-key", DAEMONS, TEXT(redis_key, "FILE"), .help = "The private key of redis-cert."},

    {"http", DAEMONS, TEXT(http, "ADDR"), .section = "Daemons",
     .help = "Serve health, metrics and any dashboard at HOST:PORT, or at :PORT on every address."},
    {"log-level", DAEMONS, CHOICE(log_level, "LEVEL", log_levels), .by_default = "info",
     .help = "The lowest level that is logged: debug, info, warning or error. With --stdio the default is "
             "warning."},
    {"log-format", DAEMONS, CHOICE(log_format, "FORMAT", log_formats), .by_default = "auto",
     .help = "text, json or auto. auto is text on a terminal and with --stdio, and json elsewhere."},
    {"lease-ms", DAEMONS, NUMBER(lease_ms, 500, DAY_MS), .by_default = "10000",
     .help = "How long this process may be silent before its work is taken from it."},
    {"placement-wait-ms", DAEMONS, NUMBER(placement_wait_ms, 0, 30 * DAY_MS), .by_default = "60000",
     .help = "How long a job that no live worker can run waits before it gets no_capacity. It also bounds "
             "the wait for a GPU that a session holds and, with --stdio, for room for a session."},
    {"required-reuse-key", DAEMONS, LIST(required_reuse_key, "TENANT=KEY"),
     .help = "Confines a tenant to the one session of that reuse_key."},

    {"window-jobs", DISPATCHER, NUMBER(window_jobs, 1, 100000), .by_default = "256", .section = "Dispatcher",
     .help =
         "The most jobs of one flow and partition that wait in Redis. The rest wait in Kafka. A flow is a "
         "session, or a tenant's stateless jobs with the same needs."},
    {"window-bytes", DISPATCHER, NUMBER(window_bytes, KIB, 1024 * MIB), .by_default = "8388608",
     .help = "The most bytes of such jobs that Redis holds. The last job that is admitted may pass it."},
    {"tenant-flows", DISPATCHER, NUMBER(tenant_flows, 1, 16384), .by_default = "256",
     .help =
         "The most flows of one tenant and partition that have waiting jobs. The tenant's later jobs wait "
         "in Kafka, in order."},
    {"reply-topics", DISPATCHER, TEXT(reply_topics, "GLOB,..."),
     .help = "The topics that reply_to may name; NAMESPACE.results.* by default."},
    {"max-poll-interval-ms", DISPATCHER, NUMBER(max_poll_interval_ms, 6000, DAY_MS), .by_default = "300000",
     .help = "Kafka's max.poll.interval.ms. It limits how long a dispatcher may be stuck, and not how long a "
             "job may run."},
    {"tenant-jobs", DISPATCHER, LIST(tenant_jobs, "[TENANT=]N"),
     .help = "The most jobs that a tenant runs at once; the rest wait. N alone applies to each tenant that "
             "is not named."},
    {"tenant-sessions", DISPATCHER, LIST(tenant_sessions, "[TENANT=]N"),
     .help = "The most sessions that a tenant has, in the form of tenant-jobs. A job that would make one "
             "more gets limit_exceeded."},

    {"id", WORKER, TEXT(id, "ID"), .check = check_name, .compute_default = compute_id, .section = "Worker",
     .help = "The worker's name in results; HOST-PID by default."},
    {"state-dir", WORKER, TEXT(state_dir, "DIR"), .help = "A folder that this worker alone uses, and locks."},
    {"slots", WORKER, NUMBER(slots, 1, 16384), .compute_default = compute_slots,
     .help = "How many jobs run at once; two for each CPU by default."},
    {"max-sessions", WORKER, NUMBER(max_sessions, 0, 100000), .by_default = "1000",
     .help = "The most sessions that the worker holds at once."},
    {"memory-mib", WORKER, NUMBER(memory_mib, 0, 1024 * MIB), .by_default = "0",
     .help = "The most memory that all sandboxes use together. 0 means 4/5 of the machine or its cgroup."},
    {"overcommit-percent", WORKER, NUMBER(overcommit_percent, 1, 1000000), .by_default = "800",
     .help = "What the running jobs' limits.memory_mib may add up to, in percent of memory-mib."},
    {"deadline-ms", WORKER, NUMBER(deadline_ms, 0, 30 * DAY_MS), .by_default = "3600000",
     .help = "For `sandq-worker drain`: how long the drained worker waits for its sessions to end."},
    {"label", WORKER, LIST(label, "KEY[=VALUE]"), .help = "A label that jobs may ask their worker to have."},
    {"languages", WORKER, TEXT(languages, "FILE"),
     .help = "A JSON file that adds languages or changes the built-in ones."},
    {"compile-cache-mib", WORKER, NUMBER(compile_cache_mib, 0, 64 * KIB), .by_default = "128",
     .help =
         "Memory for compiled programs, which later jobs with the same code reuse. 0 turns the cache off."},
    {"profiles", WORKER, TEXT(profiles, "FILE"),
     .help = "A JSON file of named limits and sandbox settings, which may be locked."},

    {"runtime", WORKER, TEXT(runtime, "NAME"), .by_default = "native", .section = "Runtime",
     .help = "What makes sandboxes: native, docker or podman."},
    {"image", WORKER, TEXT(image, "NAME"),
     .help = "The default image: host on the native runtime, and localhost/sandq/default on an engine."},
    {"image-dir", WORKER, TEXT(image_dir, "DIR"), .help = "Where the native runtime's imported images are."},
    {"engine", WORKER, TEXT(engine, "URL"),
     .help = "The engine, as unix://PATH or tcp://HOST:PORT; its usual socket by default."},
    {"engine-tls-dir", WORKER, TEXT(engine_tls_dir, "DIR"),
     .help = "The folder with ca.pem, cert.pem and key.pem for an engine on TCP."},
    {"oci-runtime", WORKER, TEXT(oci_runtime, "NAME"),
     .help = "The engine's OCI runtime for sandboxes, such as runsc."},
    {"registry-auth", WORKER, TEXT(registry_auth, "FILE"),
     .help = "The credentials for pulling images; Docker's config.json by default."},
    {"pull-timeout-ms", WORKER, NUMBER(pull_timeout_ms, 1000, DAY_MS), .by_default = "600000",
     .help = "How long pulling an image may take."},
    {"prewarm", WORKER, NUMBER(prewarm, 0, 1024), .by_default = "2",
     .help = "How many sandboxes are kept ready for stateless jobs."},
    {"warm", WORKER, SWITCH(warm), .by_default = "true",
     .help = "Fork Python jobs from a template, which is an interpreter that has already started. Each "
             "tenant has its own. Native runtime only."},
    {"warm-templates", WORKER, NUMBER(warm_templates, 1, 1024), .by_default = "32",
     .help = "The most templates that a worker keeps."},
    {"warm-mib", WORKER, NUMBER(warm_mib, 1, 1048576), .by_default = "1024",
     .help = "The most memory that the templates take together."},
    {"preload", WORKER, LIST(preload, "MODULE"),
     .help = "A Python module that templates import, in addition to the common standard ones."},
    {"cdi-dir", WORKER, LIST(cdi_dir, "DIR"),
     .help = "A folder of CDI specs for the native runtime; /etc/cdi and /var/run/cdi by default."},
    {"first-uid", WORKER, NUMBER(first_uid, 1000, 2000000000), .by_default = "1900000000",
     .help = "The first of the unused user ids that a worker gives to sandboxes when it runs as root."},
    {"allow-unenforced", WORKER, SWITCH(allow_unenforced), .by_default = "false",
     .help = "Start even where a limit cannot be enforced, and list it in each result's `unenforced`."},

    {"allow-image", WORKER, LIST(allow_image, "GLOB"), .section = "What jobs may use",
     .help = "An image that jobs may name. If none is listed, jobs may name any."},
    {"volume", WORKER, LIST(volume, "NAME=DIR[:ro]"),
     .help = "A host folder that jobs may mount by its name."},
    {"mount", WORKER, LIST(mount, "HOST:GUEST[:ro]"), .help = "A host folder that every sandbox gets."},
    {"gpu", WORKER, LIST(gpu, "NAME"),
     .help = "A GPU to lease to one sandbox at a time, by index or CDI name; at most 64."},
    {"network", WORKER, CHOICE(network, "POLICY", network_policies), .by_default = "none",
     .help = "The widest network access that a job may ask for: none, allow (a list of hosts) or full."},
    {"network-host", WORKER, LIST(network_host, "HOST[:PORT]"),
     .help = "A host or *.HOST that sandboxes may reach. If none is listed, they may reach any public host."},
    {"network-private", WORKER, LIST(network_private, "CIDR[:PORT]"),
     .help = "Private or link-local addresses that sandboxes may reach."},
    {"allow-install", WORKER, SWITCH(allow_install), .by_default = "true",
     .help = "Let jobs install packages from the indexes."},
    {"pip-index", WORKER, TEXT(pip_index, "URL"), .secrecy = SECRET_IN_URL,
     .help = "The index of Python packages, with its login if it needs one. The default is the one that this "
             "machine's pip uses."},
    {"npm-registry", WORKER, TEXT(npm_registry, "URL"), .secrecy = SECRET_IN_URL,
     .help = "The registry of npm packages, with its login if it needs one. The default is the one that this "
             "machine's npm uses."},
    {"npm-token", WORKER, TEXT(npm_token, "TOKEN"), .secrecy = SECRET_WHOLE,
     .help = "A bearer token for --npm-registry."},

    {"max-timeout-ms", WORKER, NUMBER(max_timeout_ms, 1, 365 * DAY_MS), .by_default = "3600000",
     .section = "Ceilings", .help = "The ceiling on limits.timeout_ms and compile_timeout_ms."},
    {"max-memory-mib", WORKER, NUMBER(max_memory_mib, 16, 16 * MIB), .by_default = "8192",
     .help = "The ceiling on limits.memory_mib and compile_memory_mib."},
    {"max-cpus", WORKER, NUMBER(max_cpus, 1, 4096), .by_default = "16",
     .help = "The ceiling on limits.cpus."},
    {"max-pids", WORKER, NUMBER(max_pids, 1, 1000000), .by_default = "4096",
     .help = "The ceiling on limits.pids."},
    {"max-disk-mib", WORKER, NUMBER(max_disk_mib, 1, 16 * MIB), .by_default = "8192",
     .help = "The ceiling on limits.disk_mib and sandbox.shm_mib."},
    {"max-output-bytes", WORKER, NUMBER(max_output_bytes, 0, 64 * MIB), .by_default = "16777216",
     .help = "The ceiling on limits.output_bytes."},

    {"blobs", WORKER, TEXT(blobs, "URL"), .section = "Blobs",
     .help = "The blob store: file://DIR, s3://BUCKET[/PREFIX] or none. Give all workers the same store."},
    {"own-blobs", WORKER, SWITCH(own_blobs), .by_default = "false",
     .help = "Without --blobs, keep blobs in the user's cache folder, as sandq --local does."},
    {"blob-ttl-ms", WORKER, NUMBER(blob_ttl_ms, 100, 3650 * DAY_MS), .by_default = "86400000",
     .help = "How long a blob is kept after it was last put."},
    {"max-blob-mib", WORKER, NUMBER(max_blob_mib, 1, 5 * KIB), .by_default = "2048",
     .help = "The largest blob."},
    {"upload-wait-ms", WORKER, NUMBER(upload_wait_ms, 0, DAY_MS), .by_default = "15000",
     .help = "How long an upload's last chunk waits for a missing one."},
    {"spool-dir", WORKER, TEXT(spool_dir, "DIR"),
     .help = "The folder for temporary copies of blobs, downloads and output. The default is state-dir, else "
             "TMPDIR, else /var/tmp."},
    {"max-spool-mib", WORKER, NUMBER(max_spool_mib, 1, 16 * MIB), .by_default = "8192",
     .help = "The most disk space that the files in spool-dir take."},
    {"s3-endpoint", WORKER, TEXT(s3_endpoint, "URL"),
     .help = "The S3 server. The default is AWS_ENDPOINT_URL, or else Amazon's."},
    {"s3-region", WORKER, TEXT(s3_region, "NAME"), .help = "The S3 region; AWS_REGION by default."},
    {"s3-access-key", WORKER, TEXT(s3_access_key, "ID"), .secrecy = SECRET_WHOLE,
     .help = "The S3 access key; AWS_ACCESS_KEY_ID by default."},
    {"s3-secret-key", WORKER, TEXT(s3_secret_key, "KEY"), .secrecy = SECRET_WHOLE,
     .help = "The S3 secret key; AWS_SECRET_ACCESS_KEY by default."},
    {"s3-session-token", WORKER, TEXT(s3_session_token, "TOKEN"), .secrecy = SECRET_WHOLE,
     .help = "The token of temporary S3 credentials; AWS_SESSION_TOKEN by default."},
    {"s3-credentials-file", WORKER, TEXT(s3_credentials_file, "FILE"),
     .help = "A file of S3 credentials that is read again as they change: the JSON of AWS's "
             "credential_process, or AWS's shared credentials file."},
    {"s3-credentials-command", WORKER, TEXT(s3_credentials_command, "COMMAND"),
     .help = "A shell command that prints S3 credentials, as AWS's credential_process does. It is run again "
             "before they expire."},
    {"s3-profile", WORKER, TEXT(s3_profile, "NAME"),
     .help = "The profile in a shared credentials file. The default is AWS_PROFILE, or else default."},

    {"fetch-host", WORKER, LIST(fetch_host, "HOST[:PORT]"), .section = "Files by URL",
     .help = "A host that a file's url may name, or *.HOST; none by default."},
    {"fetch-private", WORKER, LIST(fetch_private, "CIDR[:PORT]"),
     .help = "Private or link-local addresses that a fetch-host may have."},
    {"fetch-timeout-ms", WORKER, NUMBER(fetch_timeout_ms, 100, DAY_MS), .by_default = "60000",
     .help = "How long the download of one url may take."},
    {"max-fetch-mib", WORKER, NUMBER(max_fetch_mib, 1, 16 * MIB), .by_default = "256",
     .help = "The largest file that a url may give."},

    {"endpoints", WORKER, TEXT(endpoints, "ADDR"), .section = "Endpoints and events",
     .help = "Serve the endpoints of sessions at HOST:PORT."},
    {"endpoints-url", WORKER, TEXT(endpoints_url, "URL"),
     .help = "The URL at which browsers reach the endpoints. A host that starts with *. gives each endpoint "
             "its own origin."},
    {"endpoint-idle-ms", WORKER, NUMBER(endpoint_idle_ms, 100, 30 * DAY_MS), .by_default = "3600000",
     .help = "How long a connection to an endpoint may be idle before it is closed."},
    {"event-bytes-per-second", WORKER, NUMBER(event_bytes_per_second, KIB, 1024 * MIB),
     .by_default = "1048576",
     .help = "The highest rate of live output for one job or process. Output above it may be dropped, unless "
             "live_output is all."},
    {"max-live-output-mib", WORKER, NUMBER(max_live_output_mib, 1, MIB), .by_default = "1024",
     .help = "The most of each stream that a job sends when its live_output is all, as with sandq run."},
    {"events", WORKER, SWITCH(events), .by_default = "false",
     .help = "With --stdio, print the life-cycle events of sessions too."},

    {"result-linger-ms", PROGRAM_CLIENT, NUMBER(result_linger_ms, 0, 1000), .by_default = "0",
     .section = "Client",
     .help = "How long Kafka may gather results before it sends them; 100 for a bulk submit."},
    {"connect-timeout-ms", PROGRAM_CLIENT, NUMBER(connect_timeout_ms, 100, DAY_MS), .by_default = "15000",
     .help = "How long Kafka may be unreachable before the client gives up."},
};

const size_t setting_count = LENGTH_OF(setting_table);

_Static_assert(LENGTH_OF(setting_table) <= MAX_SETTINGS, "a setting_set has room for each row");

/* Returns what follows `name` in `typed`, or NULL. */
static const char *skip_name(const char *name, const char *typed)
{
    for (; *name; name++, typed++)
        if (*name != (*typed == '_' ? '-' : ascii_lower(*typed)))
            return NULL;
    return typed;
}

static bool names_match(const char *name, const char *typed)
{
    const char *rest = skip_name(name, typed);
    return rest && *rest == '\0';
}

bool setting_is_by_file(const struct setting *setting, const char *name)
{
    const char *rest = skip_name(setting->name, name);
    return setting->secrecy != SECRET_NONE && rest && names_match(SECRET_FILE_SUFFIX, rest);
}

const struct setting *setting_find(const char *name)
{
    FOR_EACH_SETTING (setting)
        if (names_match(setting->name, name) || setting_is_by_file(setting, name))
            return setting;
    return NULL;
}

void setting_name_variable(const struct setting *setting, const char *suffix,
                           char variable[SETTING_NAME_SIZE])
{
    snprintf(variable, SETTING_NAME_SIZE, "SANDQ_%s%s", setting->name, suffix);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : ascii_upper(*at));
}
