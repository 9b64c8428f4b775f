#include "common/config/table.h"

#include "common/base/cleanup.h"
#include "common/base/name.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <string.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define DAY_MS (INT64_C(24) * 3600 * 1000)

enum {
    DAEMONS = PROGRAM_DISPATCHER | PROGRAM_WORKER,
    EVERYONE = DAEMONS | PROGRAM_CLIENT,
    MAX_NAME_SIZE = 100,
    SLOTS_PER_CPU = 2,
};

/* These become parts of topic names, Redis keys and file names. */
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
    {"kafka", EVERYONE, TEXT(kafka, "HOST:PORT,..."), .preset = "127.0.0.1:9092",
     .help = "Kafka's bootstrap servers."},
    {"redis", DAEMONS, TEXT(redis, "URL"), .preset = "redis://127.0.0.1:6379", .secrecy = SECRET_IN_URL,
     .help = "One Redis server of version 6.2 or newer, not a Redis Cluster, as "
             "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]."},
    {"namespace", EVERYONE, TEXT(namespace, "NAME"), .preset = "sandq", .check = check_name,
     .help = "Starts the name of every topic, the consumer group and every Redis key, so that clusters can "
             "share servers."},
    {"create-topics", EVERYONE, SWITCH(create_topics), .preset = "true", .help = "Create missing topics."},
    {"partitions", EVERYONE, NUMBER(partitions, 1, 1024), .preset = "4",
     .help = "Partitions of each topic that is created. Each lets window-jobs more run at once, and adds to "
             "the broker's work for every job."},
    {"replication-factor", EVERYONE, NUMBER(replication_factor, 0, 32), .preset = "0",
     .help = "Replicas of each topic that is created; 0 is three, or fewer on a smaller cluster. From three "
             "on, a write needs two."},
    {"max-record-bytes", EVERYONE, NUMBER(max_record_bytes, 256 * KIB, 64 * MIB), .preset = "1000000",
     .help = "The largest job or result. Give all programs the same. Topics are created to fit; give "
             "existing ones a max.message.bytes of 48588 more."},

    {"kafka-protocol", EVERYONE, CHOICE(kafka_protocol, "NAME", kafka_protocols), .preset = "plaintext",
     .section = "Secure connections",
     .help = "How Kafka is reached: plaintext, ssl, sasl_plaintext or sasl_ssl."},
    {"kafka-mechanism", EVERYONE, TEXT(kafka_mechanism, "NAME"), .preset = "PLAIN",
     .help = "SASL's mechanism, such as PLAIN or SCRAM-SHA-512."},
    {"kafka-user", EVERYONE, TEXT(kafka_user, "NAME"), .help = "The user for SASL."},
    {"kafka-password", EVERYONE, TEXT(kafka_password, "TEXT"), .secrecy = SECRET_WHOLE,
     .help = "That user's password."},
    {"kafka-ca", EVERYONE, TEXT(kafka_ca, "FILE"),
     .help = "The authorities that brokers' certificates must come from, in PEM; the system's by default."},
    {"kafka-cert", EVERYONE, TEXT(kafka_cert, "FILE"), .help = "This program's own certificate, in PEM."},
    {"kafka-key", EVERYONE, TEXT(kafka_key, "FILE"), .help = "That certificate's key."},
    {"kafka-property", EVERYONE, LIST(kafka_property, "NAME=VALUE"), .secrecy = SECRET_IN_PAIRS,
     .help = "Any property of librdkafka. It beats sandq's own choice."},
    {"redis-password", DAEMONS, TEXT(redis_password, "TEXT"), .secrecy = SECRET_WHOLE,
     .help = "Redis's password, in place of one in the URL."},
    {"redis-ca", DAEMONS, TEXT(redis_ca, "FILE"),
     .help = "For rediss://, the authorities that the server's certificate must come from; the system's by "
             "default."},
    {"redis-cert", DAEMONS, TEXT(redis_cert, "FILE"), .help = "This daemon's own certificate, in PEM."},
    {"redis-key", DAEMONS, TEXT(redis_key, "FILE"), .help = "That certificate's key."},

    {"http", DAEMONS, TEXT(http, "ADDR"), .section = "Daemons",
     .help = "Serve health, metrics and any dashboard at HOST:PORT, or :PORT for all hosts."},
    {"log-level", DAEMONS, CHOICE(log_level, "LEVEL", log_levels), .preset = "info",
     .help = "The least that is logged: debug, info, warning or error; warning with --stdio."},
    {"log-format", DAEMONS, CHOICE(log_format, "FORMAT", log_formats), .preset = "auto",
     .help = "text, json, or auto: text on a terminal and with --stdio, else json."},
    {"lease-ms", DAEMONS, NUMBER(lease_ms, 500, DAY_MS), .preset = "10000",
     .help = "How long this process may be silent before its work is taken from it."},
    {"placement-wait-ms", DAEMONS, NUMBER(placement_wait_ms, 0, 30 * DAY_MS), .preset = "60000",
     .help = "How long a job that no living worker can serve waits before it gets no_capacity. A worker "
             "applies it to a GPU that a session holds and, with --stdio, to room for a session."},
    {"required-reuse-key", DAEMONS, LIST(required_reuse_key, "TENANT=KEY"),
     .help = "Confines a tenant to the one session of that reuse_key."},

    {"window-jobs", PROGRAM_DISPATCHER, NUMBER(window_jobs, 1, 100000), .preset = "256",
     .section = "Dispatcher",
     .help = "Unfinished jobs of one partition that Redis holds; the rest wait in Kafka. Times the "
             "partitions, it bounds how many jobs of one topic can run at once."},
    {"window-bytes", PROGRAM_DISPATCHER, NUMBER(window_bytes, KIB, 1024 * MIB), .preset = "8388608",
     .help = "The same in bytes. The last job that is let in may go past it."},
    {"reply-topics", PROGRAM_DISPATCHER, TEXT(reply_topics, "GLOB,..."),
     .help = "The topics that reply_to may name; NAMESPACE.results.* by default."},
    {"max-poll-interval-ms", PROGRAM_DISPATCHER, NUMBER(max_poll_interval_ms, 6000, DAY_MS),
     .preset = "300000", .help = "Kafka's max.poll.interval.ms. It bounds a stuck dispatcher, not a job."},
    {"tenant-jobs", PROGRAM_DISPATCHER, LIST(tenant_jobs, "[TENANT=]N"),
     .help = "The most jobs that a tenant, or with no name each other tenant, runs at once. The rest wait."},
    {"tenant-sessions", PROGRAM_DISPATCHER, LIST(tenant_sessions, "[TENANT=]N"),
     .help = "Likewise for sessions. A job that would make one more gets limit_exceeded."},

    {"id", PROGRAM_WORKER, TEXT(id, "ID"), .check = check_name, .compute_preset = compute_id,
     .section = "Worker", .help = "The worker's name in results; HOST-PID by default."},
    {"state-dir", PROGRAM_WORKER, TEXT(state_dir, "DIR"),
     .help = "A folder that this worker alone uses, and locks."},
    {"slots", PROGRAM_WORKER, NUMBER(slots, 1, 16384), .compute_preset = compute_slots,
     .help = "Jobs that run at once; two for each CPU by default."},
    {"max-sessions", PROGRAM_WORKER, NUMBER(max_sessions, 0, 100000), .preset = "1000",
     .help = "Sessions that the worker holds at once."},
    {"memory-mib", PROGRAM_WORKER, NUMBER(memory_mib, 0, 1024 * MIB), .preset = "0",
     .help = "The memory that the worker has for jobs; 0 is all of the machine's, or of its cgroup's."},
    {"overcommit-percent", PROGRAM_WORKER, NUMBER(overcommit_percent, 1, 1000000), .preset = "800",
     .help = "What the running jobs' limits.memory_mib may add up to, in percent of memory-mib."},
    {"deadline-ms", PROGRAM_WORKER, NUMBER(deadline_ms, 0, 30 * DAY_MS), .preset = "3600000",
     .help = "For `sandq-worker drain`: how long the drained worker waits for its sessions to end."},
    {"label", PROGRAM_WORKER, LIST(label, "KEY[=VALUE]"),
     .help = "A label that jobs may ask their worker to have."},
    {"languages", PROGRAM_WORKER, TEXT(languages, "FILE"),
     .help = "A JSON file that adds languages or changes the built-in ones."},
    {"compile-cache-mib", PROGRAM_WORKER, NUMBER(compile_cache_mib, 0, 64 * KIB), .preset = "128",
     .help = "Memory for compiled programs, which later jobs with the same code reuse; 0 turns that off."},
    {"profiles", PROGRAM_WORKER, TEXT(profiles, "FILE"),
     .help = "A JSON file of named limits and sandbox settings, which may be locked."},

    {"runtime", PROGRAM_WORKER, TEXT(runtime, "NAME"), .preset = "native", .section = "Runtime",
     .help = "What makes sandboxes: native, docker or podman."},
    {"image", PROGRAM_WORKER, TEXT(image, "NAME"),
     .help = "The default image: host on the native runtime, and localhost/sandq/default on an engine."},
    {"image-dir", PROGRAM_WORKER, TEXT(image_dir, "DIR"),
     .help = "Where the native runtime's imported images are."},
    {"engine", PROGRAM_WORKER, TEXT(engine, "URL"),
     .help = "The engine, as unix://PATH or tcp://HOST:PORT; its usual socket by default."},
    {"engine-tls-dir", PROGRAM_WORKER, TEXT(engine_tls_dir, "DIR"),
     .help = "Holds ca.pem, cert.pem and key.pem for an engine on TCP."},
    {"oci-runtime", PROGRAM_WORKER, TEXT(oci_runtime, "NAME"),
     .help = "The engine's OCI runtime for sandboxes, such as runsc."},
    {"registry-auth", PROGRAM_WORKER, TEXT(registry_auth, "FILE"),
     .help = "Credentials for pulls; Docker's config.json by default."},
    {"pull-timeout-ms", PROGRAM_WORKER, NUMBER(pull_timeout_ms, 1000, DAY_MS), .preset = "600000",
     .help = "How long a pull may take."},
    {"prewarm", PROGRAM_WORKER, NUMBER(prewarm, 0, 1024), .preset = "2",
     .help = "Sandboxes that are made ahead of need, for stateless jobs."},
    {"warm", PROGRAM_WORKER, SWITCH(warm), .preset = "true",
     .help = "Fork Python jobs from a started interpreter, on the native runtime. Each tenant has its own."},
    {"warm-templates", PROGRAM_WORKER, NUMBER(warm_templates, 1, 1024), .preset = "32",
     .help = "The most such interpreters that a worker keeps."},
    {"warm-mib", PROGRAM_WORKER, NUMBER(warm_mib, 1, 1048576), .preset = "1024",
     .help = "The most memory that they take together."},
    {"preload", PROGRAM_WORKER, LIST(preload, "MODULE"),
     .help = "A Python module for them to import, beside the common standard ones."},
    {"cdi-dir", PROGRAM_WORKER, LIST(cdi_dir, "DIR"),
     .help = "A folder of CDI specs for the native runtime; /etc/cdi and /var/run/cdi by default."},
    {"first-uid", PROGRAM_WORKER, NUMBER(first_uid, 1000, 2000000000), .preset = "1900000000",
     .help = "The start of the unused user ids that a worker run as root gives to sandboxes."},
    {"allow-unenforced", PROGRAM_WORKER, SWITCH(allow_unenforced), .preset = "false",
     .help = "Start even where a limit cannot be enforced, and list it in each result's `unenforced`."},

    {"allow-image", PROGRAM_WORKER, LIST(allow_image, "GLOB"), .section = "What jobs may use",
     .help = "An image that jobs may name; any, if none is listed."},
    {"volume", PROGRAM_WORKER, LIST(volume, "NAME=DIR[:ro]"),
     .help = "A host folder that jobs may mount by its name."},
    {"mount", PROGRAM_WORKER, LIST(mount, "HOST:GUEST[:ro]"),
     .help = "A host folder that every sandbox gets."},
    {"gpu", PROGRAM_WORKER, LIST(gpu, "NAME"),
     .help = "A GPU to lease to one sandbox at a time, by index or CDI name; at most 64."},
    {"network", PROGRAM_WORKER, CHOICE(network, "POLICY", network_policies), .preset = "none",
     .help = "The most that a job may ask for: none, allow (a list of hosts) or full."},
    {"network-host", PROGRAM_WORKER, LIST(network_host, "HOST[:PORT]"),
     .help = "A host that sandboxes may reach, or *.HOST; any public one, if none is listed."},
    {"network-private", PROGRAM_WORKER, LIST(network_private, "CIDR[:PORT]"),
     .help = "Private or link-local addresses that sandboxes may reach."},
    {"allow-install", PROGRAM_WORKER, SWITCH(allow_install), .preset = "true",
     .help = "Let jobs install packages from the indexes."},
    {"pip-index", PROGRAM_WORKER, TEXT(pip_index, "URL"), .secrecy = SECRET_IN_URL,
     .help = "The index of Python packages, with any login; that of this machine's pip by default."},
    {"npm-registry", PROGRAM_WORKER, TEXT(npm_registry, "URL"), .secrecy = SECRET_IN_URL,
     .help = "The registry of npm packages, with any login; that of this machine's npm by default."},
    {"npm-token", PROGRAM_WORKER, TEXT(npm_token, "TOKEN"), .secrecy = SECRET_WHOLE,
     .help = "A bearer token for --npm-registry."},

    {"max-timeout-ms", PROGRAM_WORKER, NUMBER(max_timeout_ms, 1, 365 * DAY_MS), .preset = "3600000",
     .section = "Ceilings", .help = "The ceiling on limits.timeout_ms and compile_timeout_ms."},
    {"max-memory-mib", PROGRAM_WORKER, NUMBER(max_memory_mib, 16, 16 * MIB), .preset = "8192",
     .help = "The ceiling on limits.memory_mib and compile_memory_mib."},
    {"max-cpus", PROGRAM_WORKER, NUMBER(max_cpus, 1, 4096), .preset = "16",
     .help = "The ceiling on limits.cpus."},
    {"max-pids", PROGRAM_WORKER, NUMBER(max_pids, 1, 1000000), .preset = "4096",
     .help = "The ceiling on limits.pids."},
    {"max-disk-mib", PROGRAM_WORKER, NUMBER(max_disk_mib, 1, 16 * MIB), .preset = "8192",
     .help = "The ceiling on limits.disk_mib and sandbox.shm_mib."},
    {"max-output-bytes", PROGRAM_WORKER, NUMBER(max_output_bytes, 0, 64 * MIB), .preset = "16777216",
     .help = "The ceiling on limits.output_bytes."},

    {"blobs", PROGRAM_WORKER, TEXT(blobs, "URL"), .section = "Blobs",
     .help = "The blob store: file://DIR, s3://BUCKET[/PREFIX] or none. Give all workers the same."},
    {"own-blobs", PROGRAM_WORKER, SWITCH(own_blobs), .preset = "false",
     .help = "Without --blobs, keep blobs in the user's cache folder, as sandq --local does."},
    {"blob-ttl-ms", PROGRAM_WORKER, NUMBER(blob_ttl_ms, 100, 3650 * DAY_MS), .preset = "86400000",
     .help = "How long a blob is kept after it was last put."},
    {"max-blob-mib", PROGRAM_WORKER, NUMBER(max_blob_mib, 1, 5 * KIB), .preset = "2048",
     .help = "The largest blob."},
    {"upload-wait-ms", PROGRAM_WORKER, NUMBER(upload_wait_ms, 0, DAY_MS), .preset = "15000",
     .help = "How long an upload's last chunk waits for a missing one."},
    {"spool-dir", PROGRAM_WORKER, TEXT(spool_dir, "DIR"),
     .help = "Holds what is on its way in or out; the state folder, else TMPDIR, else /var/tmp by default."},
    {"max-spool-mib", PROGRAM_WORKER, NUMBER(max_spool_mib, 1, 16 * MIB), .preset = "8192",
     .help = "Disk for the blobs and downloads that are on their way in or out."},
    {"s3-endpoint", PROGRAM_WORKER, TEXT(s3_endpoint, "URL"),
     .help = "The S3 server; that of AWS_ENDPOINT_URL, else Amazon's, by default."},
    {"s3-region", PROGRAM_WORKER, TEXT(s3_region, "NAME"), .help = "Its region; AWS_REGION by default."},
    {"s3-access-key", PROGRAM_WORKER, TEXT(s3_access_key, "ID"),
     .help = "Its access key; AWS_ACCESS_KEY_ID by default."},
    {"s3-secret-key", PROGRAM_WORKER, TEXT(s3_secret_key, "KEY"), .secrecy = SECRET_WHOLE,
     .help = "Its secret key; AWS_SECRET_ACCESS_KEY by default."},
    {"s3-session-token", PROGRAM_WORKER, TEXT(s3_session_token, "TOKEN"), .secrecy = SECRET_WHOLE,
     .help = "For temporary credentials; AWS_SESSION_TOKEN by default."},

    {"fetch-host", PROGRAM_WORKER, LIST(fetch_host, "HOST[:PORT]"), .section = "Files by URL",
     .help = "A host that a file's url may name, or *.HOST; none by default."},
    {"fetch-private", PROGRAM_WORKER, LIST(fetch_private, "CIDR[:PORT]"),
     .help = "Private or link-local addresses that such a host may have."},
    {"fetch-timeout-ms", PROGRAM_WORKER, NUMBER(fetch_timeout_ms, 100, DAY_MS), .preset = "60000",
     .help = "How long the download of one url may take."},
    {"max-fetch-mib", PROGRAM_WORKER, NUMBER(max_fetch_mib, 1, 16 * MIB), .preset = "256",
     .help = "The largest file that a url may give."},

    {"endpoints", PROGRAM_WORKER, TEXT(endpoints, "ADDR"), .section = "Endpoints and events",
     .help = "Serve the endpoints of sessions at HOST:PORT."},
    {"endpoints-url", PROGRAM_WORKER, TEXT(endpoints_url, "URL"),
     .help =
         "How browsers reach that address; a host that starts with *. gives each endpoint its own origin."},
    {"endpoint-idle-ms", PROGRAM_WORKER, NUMBER(endpoint_idle_ms, 100, 30 * DAY_MS), .preset = "3600000",
     .help = "An endpoint's connection that carries nothing for this long is cut."},
    {"event-bytes-per-second", PROGRAM_WORKER, NUMBER(event_bytes_per_second, KIB, 1024 * MIB),
     .preset = "1048576", .help = "The most live output of one job or process that may drop some."},
    {"max-live-output-mib", PROGRAM_WORKER, NUMBER(max_live_output_mib, 1, MIB), .preset = "1024",
     .help = "The most of each stream that a job sends when it may drop none, as for sandq run."},
    {"events", PROGRAM_WORKER, SWITCH(events), .preset = "false",
     .help = "With --stdio, print the life-cycle events of sessions too."},

    {"result-linger-ms", PROGRAM_CLIENT, NUMBER(result_linger_ms, 0, 1000), .preset = "0",
     .section = "Client",
     .help = "How long Kafka may gather results before it sends them; 100 for a bulk submit."},
    {"connect-timeout-ms", PROGRAM_CLIENT, NUMBER(connect_timeout_ms, 100, DAY_MS), .preset = "15000",
     .help = "How long Kafka may be unreachable before the client gives up."},
};

const size_t setting_count = LENGTH_OF(setting_table);

_Static_assert(LENGTH_OF(setting_table) <= MAX_SETTINGS, "a setting_set has room for each row");

/* Returns what follows `name` in `typed`, or NULL. */
static const char *skip_name(const char *name, const char *typed)
{
    for (; *name; name++, typed++)
        if (*name != (*typed == '_' ? '-' : tolower((unsigned char)*typed)))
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
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (names_match(setting->name, name) || setting_is_by_file(setting, name))
            return setting;
    return NULL;
}

void setting_name_variable(const struct setting *setting, const char *suffix,
                           char variable[SETTING_NAME_SIZE])
{
    snprintf(variable, SETTING_NAME_SIZE, "SANDQ_%s%s", setting->name, suffix);
    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
}
