#include "client/cli/command_line/options.h"

#include "client/cli/command_line/job_fields.h"
#include "common/alloc/alloc.h"
#include "common/base/utf8.h"

#include <stddef.h>
#include <sys/stat.h>

enum {
    MAX_CASES_BYTES = 64 << 20, /* more than any record takes */
};

/* Defines the `apply` function of a flag. */
#define APPLY(function)                                                                                   \
    static int function(UNUSED struct cli_invocation *invocation, UNUSED const struct cli_option *option, \
                        UNUSED const char *value, UNUSED struct error *error)

APPLY(turn_on)
{
    *(bool *)((char *)invocation + option->offset) = true;
    return 0;
}

APPLY(keep_text)
{
    *(const char **)((char *)invocation + option->offset) = value;
    return 0;
}

APPLY(keep_json)
{
    AUTO_JSON json_t *parsed = json_text_parse(slice_of(value), error);
    return parsed ? keep_text(invocation, option, value, error) : error_wrap(error, "not JSON");
}

APPLY(set_text)
{
    json_t *text = job_text(slice_of(value), error);
    return text ? job_set(invocation->job, option->field, text) : -error->number;
}

APPLY(append_text)
{
    json_t *text = job_text(slice_of(value), error);
    return text ? job_append(invocation->job, option->field, text) : -error->number;
}

APPLY(set_false)
{
    return job_set(invocation->job, option->field, json_false());
}

/* The job's validator checks the number's range. */
APPLY(set_number)
{
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end != '\0' || !(number >= 0 && number < 1e15))
        return error_set(error, EINVAL, "'%s' is not a plain number, 0 or more", value);
    json_int_t whole = (json_int_t)number;
    return job_set(invocation->job, option->field,
                   (double)whole == number ? json_integer(whole) : json_real(number));
}

APPLY(set_lifetime)
{
    return (strcmp(value, "never") == 0 ? set_text : set_number)(invocation, option, value, error);
}

APPLY(add_variable)
{
    AUTO_FREE char *name = alloc_copy(value, strcspn(value, "="));
    const char *content = strchr(value, '=') ? strchr(value, '=') + 1 : getenv(name);
    if (!content)
        return error_set(error, EINVAL, "%s is not set here; give it as %s=VALUE", name, name);
    AUTO_JSON json_t *key = job_text(slice_of(name), error);
    json_t *text = key ? job_text(slice_of(content), error) : NULL;
    return text ? job_set_entry(invocation->job, option->field, name, text) : -error->number;
}

APPLY(add_file)
{
    /* A file whose own name has a colon is taken whole. */
    const char *colon = access(value, F_OK) == 0 ? NULL : strrchr(value, ':');
    AUTO_FREE char *local = alloc_copy(value, colon ? (size_t)(colon - value) : strlen(value));
    const char *place = colon ? colon + 1 : "";
    bool place_is_folder = *place == '\0' || place[strlen(place) - 1] == '/';
    AUTO_FREE char *path = alloc_printf("%s%s", place, place_is_folder ? basename(local) : "");

    struct stat status;
    if (stat(local, &status) < 0)
        return error_errno(error, "cannot open %s", local);
    json_t *path_text = job_text(slice_of(path), error);
    if (!path_text)
        return -error->number;
    string_list_take(&invocation->files, TAKE_PTR(local));
    return job_append(
        invocation->job, option->field,
        json_pack("{so ss*}", "path", path_text, "mode", status.st_mode & S_IXUSR ? "755" : NULL));
}

APPLY(do_nothing)
{
    return 0;
}

APPLY(always_read_stdin)
{
    invocation->stdin_mode = STDIN_ALWAYS;
    return 0;
}

APPLY(never_read_stdin)
{
    invocation->stdin_mode = STDIN_NEVER;
    return 0;
}

APPLY(choose_queue)
{
    if (strcmp(value, "bulk") != 0 && strcmp(value, "interactive") != 0)
        return error_set(error, EINVAL, "'%s' is neither bulk nor interactive", value);
    invocation->queue = strcmp(value, "bulk") == 0 ? SANDQ_QUEUE_BULK : SANDQ_QUEUE_INTERACTIVE;
    return 0;
}

APPLY(read_cases)
{
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, value, MAX_CASES_BYTES, error) < 0)
        return -error->number;
    json_t *cases = json_text_parse(utf8_skip_byte_order_mark(buffer_slice(&text)), error);
    if (!cases)
        return error_wrap(error, "%s is not JSON", value);
    return job_set(invocation->job, option->field, cases);
}

APPLY(choose_compare)
{
    char *end;
    double tolerance = strtod(value, &end);
    json_t *compare = end > value && !*end ? json_pack("{sf}", "float", tolerance) : NULL;
    if (!compare)
        compare = job_text(slice_of(value), error);
    return compare ? job_set(invocation->job, option->field, compare) : -error->number;
}

APPLY(set_true)
{
    return job_set(invocation->job, option->field, json_true());
}

static json_t *sandbox_field(const struct cli_invocation *invocation, const char *name)
{
    return json_member(json_member(invocation->job, "sandbox"), name);
}

/* The user of --local is also its worker's operator, so the worker is told to allow what a flag asks for. */
static int allow_locally(struct cli_invocation *invocation, const char *setting, const char *value)
{
    AUTO_BUFFER struct buffer item = {0};
    for (; *value; value++)
        buffer_printf(&item, "%s%c", *value == ',' ? "\\" : "", *value);
    invocation_note_setting(invocation->worker_flags, setting, buffer_slice(&item).data);
    return 0;
}

APPLY(choose_network)
{
    if (strcmp(value, "none") == 0 || strcmp(value, "full") == 0)
        job_set(invocation->job, "sandbox.network", json_string(value));
    else if (strcmp(value, "allow") != 0)
        return error_set(error, EINVAL, "'%s' is not none, allow or full; --allow-host names a host", value);
    else if (!json_is_object(sandbox_field(invocation, "network")))
        job_set(invocation->job, "sandbox.network", json_pack("{s[]}", "allow"));
    return allow_locally(invocation, "network", value);
}

APPLY(allow_host)
{
    choose_network(invocation, option, "allow", error);
    return append_text(invocation, option, value, error);
}

static json_t *parse_volume(const char *value, struct error *error)
{
    struct slice name = {value, strcspn(value, "/:")}, source = {value, strcspn(value, ":")};
    struct slice path = slice_of(value + source.size + (value[source.size] == ':'));
    const char *mode = strrchr(path.data, ':');
    bool has_mode = mode && (strcmp(mode, ":ro") == 0 || strcmp(mode, ":rw") == 0);
    if (name.size == 0 || path.data[0] != '/') {
        error_set(error, EINVAL, "'%s' is not NAME[/SUBPATH]:/PATH[:ro]; for a folder of yours, see --mount",
                  value);
        return NULL;
    }
    json_t *volume = alloc_checked(json_object());
    job_set(volume, "name", json_from_bytes(name));
    job_set(volume, "path", json_stringn(path.data, has_mode ? (size_t)(mode - path.data) : path.size));
    if (source.size > name.size)
        job_set(volume, "subpath", json_stringn(value + name.size + 1, source.size - name.size - 1));
    if (has_mode)
        job_set(volume, "read_only", json_boolean(strcmp(mode, ":ro") == 0));
    return volume;
}

APPLY(add_volume)
{
    /* NAME=DIR is the worker's setting, which declares a volume. */
    if (value[strcspn(value, "=/:")] == '=') {
        invocation->needs_local = "--volume NAME=DIR";
        invocation_note_setting(invocation->worker_flags, "volume", value);
        return 0;
    }
    AUTO_JSON json_t *text = job_text(slice_of(value), error);
    json_t *volume = text ? parse_volume(value, error) : NULL;
    return volume ? job_append(invocation->job, option->field, volume) : -error->number;
}

APPLY(add_gpu)
{
    bool wants_all = strcmp(value, "all") == 0;
    if (!wants_all)
        allow_locally(invocation, "gpu", value);
    if (wants_all || json_is_string(sandbox_field(invocation, "gpus")))
        return job_set(invocation->job, option->field, json_string("all"));
    return append_text(invocation, option, value, error);
}

APPLY(add_label)
{
    allow_locally(invocation, "label", value);
    return append_text(invocation, option, value, error);
}

enum {
    PROGRAMS = COMMAND_RUN | COMMAND_EXEC,
    PROCESSES = PROGRAMS | COMMAND_SHELL,
    SANDBOXES = PROCESSES | COMMAND_SESSION_CREATE | COMMAND_BENCH,
    JOBS = PROGRAMS | COMMAND_SESSION_CREATE,
};

#define FIELD(path, text) path, text, 0
#define MEMBER(name, text) NULL, text, offsetof(struct cli_invocation, name)

const struct cli_option options[] = {
    {COMMAND_RUN | COMMAND_BENCH, 'c', "code", "CODE", set_text,
     FIELD("code", "Run this, in place of a file")},
    {COMMAND_RUN | COMMAND_BENCH, 'l', "language", "NAME", set_text,
     FIELD("language", "By default the file's, by its extension; else the session's, else python")},
    {COMMAND_SESSION_CREATE, 'l', "language", "NAME", set_text, FIELD("language", "For jobs that name none")},
    {PROCESSES | COMMAND_BENCH, 's', "session", "SESSION", set_text,
     FIELD("session", "Run in this session, not in a fresh sandbox")},
    {COMMAND_RUN, 0, "context", "NAME", set_text,
     FIELD("context", "Run in this interpreter of the session, which keeps its state")},
    {PROCESSES | COMMAND_CP, 0, "no-create", NULL, set_false,
     FIELD("create", "Fail if the session is not there")},
    {COMMAND_SESSION_CREATE, 0, "reuse-key", "KEY", set_text,
     FIELD("reuse_key", "In place of a name: the same key gives the same session")},
    {COMMAND_SESSION_CREATE | COMMAND_SESSION_RENEW, 0, "ttl-ms", "N|never", set_lifetime,
     FIELD("ttl_ms", "How long the session may stay idle")},

    {COMMAND_EXEC, 'i', "stdin", NULL, always_read_stdin, FIELD(NULL, "Pass stdin on as it comes")},
    {COMMAND_EXEC | COMMAND_SHELL, 't', "tty", NULL, turn_on, MEMBER(tty, "Give the program a terminal")},
    {COMMAND_RUN, 'i', "stdin", NULL, always_read_stdin,
     FIELD(NULL, "Send stdin, however long it takes to end")},
    {PROGRAMS, 'n', "no-stdin", NULL, never_read_stdin, FIELD(NULL, "Leave stdin alone")},
    {PROCESSES, 'e', "env", "NAME[=VALUE]", add_variable,
     FIELD("env", "Set a variable, by default to its value here; repeatable")},
    {COMMAND_SESSION_CREATE, 'e', "env", "NAME[=VALUE]", add_variable,
     FIELD("sandbox.env", "Set a variable for all its jobs; repeatable")},
    {SANDBOXES, 'f', "file", "FILE[:PATH]", add_file,
     FIELD("files", "Copy a file into the sandbox first; repeatable")},
    {PROGRAMS, 0, "collect", "GLOB", append_text,
     FIELD("collect", "Bring back the files that match; repeatable")},
    {PROGRAMS, 'o', "output-dir", "DIR", keep_text, MEMBER(output_dir, "Where to save the collected files")},
    {PROCESSES, 0, "cwd", "DIR", set_text, FIELD("cwd", "Start the program in this folder of the sandbox")},
    {SANDBOXES, 0, "workdir", "DIR", set_text, FIELD("sandbox.workdir", "A new sandbox's working directory")},
    {COMMAND_RUN, 'p', "package", "NAME", append_text,
     FIELD("packages", "Install this first, with pip or npm; repeatable")},

    {COMMAND_RUN, 0, "cases", "FILE", read_cases,
     FIELD("cases", "Judge the code on this JSON list of cases, and print the verdicts")},
    {COMMAND_RUN, 0, "compare", "trim|exact|tokens|N", choose_compare,
     FIELD("compare", "How outputs must match; a number is a tolerance")},
    {COMMAND_RUN, 0, "stop-on-failure", NULL, set_true,
     FIELD("stop_on_failure", "Skip the cases after one that is not ok")},

    {SANDBOXES, 0, "profile", "NAME", set_text,
     FIELD("sandbox.profile", "The operator's limits and settings of that name")},
    {SANDBOXES, 0, "image", "NAME", set_text, FIELD("sandbox.image", "A new sandbox's image")},
    {SANDBOXES, 0, "writable-root", NULL, set_false,
     FIELD("sandbox.read_only_rootfs", "Let it change its own copy of the image")},
    {SANDBOXES, 0, "shm-mib", "N", set_number, FIELD("sandbox.shm_mib", "The size of its /dev/shm")},
    {SANDBOXES, 0, "network", "none|allow|full", choose_network,
     FIELD("sandbox.network", "Its network; none by default")},
    {SANDBOXES, 0, "allow-host", "HOST", allow_host,
     FIELD("sandbox.network.allow", "Let it reach HOST[:PORT] or *.HOST; repeatable")},
    {SANDBOXES, 0, "volume", "NAME:PATH", add_volume,
     FIELD("sandbox.volumes", "Mount a worker's volume, as NAME[/SUBPATH]:PATH[:ro]; repeatable")},
    {SANDBOXES, 0, "gpu", "NAME", add_gpu,
     FIELD("sandbox.gpus", "A GPU by index or CDI name, or all; repeatable")},
    {SANDBOXES, 0, "label", "KEY[=VALUE]", add_label,
     FIELD("sandbox.labels", "Only on a worker with this label; repeatable")},

    {JOBS, 0, "timeout-ms", "N", set_number, FIELD("limits.timeout_ms", "Limit on wall time")},
    {JOBS, 0, "cpu-ms", "N", set_number, FIELD("limits.cpu_ms", "Limit on CPU time")},
    {SANDBOXES, 0, "memory-mib", "N", set_number, FIELD("limits.memory_mib", "Limit on memory")},
    {SANDBOXES, 0, "cpus", "N", set_number, FIELD("limits.cpus", "Limit on CPUs at a time, such as 0.5")},
    {SANDBOXES, 0, "pids", "N", set_number, FIELD("limits.pids", "Limit on processes and threads")},
    {SANDBOXES, 0, "disk-mib", "N", set_number, FIELD("limits.disk_mib", "Limit on files")},
    {JOBS, 0, "output-bytes", "N", set_number,
     FIELD("limits.output_bytes", "How much of each stream is kept")},
    {PROGRAMS, 0, "deadline", "TIME", set_text, FIELD("deadline", "Do not start after this RFC 3339 time")},

    {PROGRAMS, 0, "id", "ID", set_text, FIELD("id", "A name for the job, which its result echoes")},
    {PROGRAMS, 0, "meta", "JSON", keep_json, MEMBER(meta, "Any JSON, which the result echoes")},
    {PROGRAMS, 0, "batch", "LABEL", set_text, FIELD("batch", "A label, which the result echoes")},
    {COMMAND_SUBMIT, 0, "batch", "LABEL", set_text, FIELD("batch", "Give every job this label")},
    {COMMAND_CANCEL, 0, "batch", "LABEL", set_text, FIELD("target_batch", "Cancel the jobs with this label")},
    {COMMAND_CP, 'r', "recursive", NULL, do_nothing,
     FIELD(NULL, "Changes nothing: folders are always copied")},
    {COMMAND_SUBMIT, 0, "ordered", NULL, turn_on, MEMBER(ordered, "Print results in the order of the input")},
    {COMMAND_SUBMIT, 0, "queue", "bulk|interactive", choose_queue, FIELD(NULL, "The topic; bulk by default")},
    {COMMAND_SUBMIT, 0, "no-wait", NULL, turn_on,
     MEMBER(no_wait, "Leave once Kafka has the jobs; 'sandq results' prints their results")},
    {COMMAND_SUBMIT, 0, "resume", NULL, turn_on,
     MEMBER(resume, "Send only the jobs that the batch lacks, and print every result")},
    {COMMAND_RESULTS, 0, "batch", "LABEL", set_text, FIELD("batch", "The batch's label")},
    {COMMAND_RESULTS, 'f', "follow", NULL, turn_on,
     MEMBER(follow, "Wait for the results that are still to come")},
    {COMMAND_RESULTS, 0, "since", "TIME", keep_text,
     MEMBER(since, "For a batch without a record: an RFC 3339 time, or an age such as 2h")},
    {COMMAND_STATUS, 'w', "watch", NULL, turn_on,
     MEMBER(watch, "Redraw every 2 s, with trends and the tenant's sessions and failures")},

    {COMMANDS_ALL, 0, "tenant", "NAME", set_text, FIELD("tenant", "The tenant, for jobs that name none")},
    {COMMANDS_ALL, 0, "local", NULL, turn_on, MEMBER(local, "Use a worker on this machine, and no server")},
    {COMMANDS_ALL, 0, "json", NULL, turn_on, MEMBER(json, "Print the result as one line of JSON")},
    {COMMANDS_ALL, 'q', "quiet", NULL, turn_on, MEMBER(quiet, "No progress, summary or hints about waiting")},
    {COMMAND_BENCH, 0, "round-trips", "N", set_number,
     FIELD("bench.round_trips", "Jobs to send one at a time; 100 by default")},
    {COMMAND_BENCH, 0, "jobs", "N", set_number, FIELD("bench.jobs", "Jobs to send at once; 1000 by default")},
    {COMMANDS_ALL, 0, "print-config", NULL, turn_on,
     MEMBER(print_config, "Show the settings in force, as a configuration file")},
    {COMMANDS_ALL, 'h', "help", NULL, turn_on, MEMBER(help, "Show this help")},
    {COMMANDS_ALL, 0, "version", NULL, turn_on, MEMBER(version, "Show the version")},
    {0},
};

bool option_applies(const struct cli_option *option, const struct cli_command *command)
{
    return command ? option->commands & command->bit : option->commands == COMMANDS_ALL;
}

static bool is_spelled(const struct cli_option *option, const char *word)
{
    if (word[1] != '-')
        return word[1] == option->letter;
    return slice_is((struct slice){word + 2, strcspn(word + 2, "=")}, option->name);
}

static int unknown_option(const char *word, const struct cli_command *command, struct error *error)
{
    if (word[1] != '-')
        return error_set(error, EINVAL, "unknown flag '%.2s'; --help lists the flags", word);
    const char *names[LENGTH_OF(options)] = {0};
    size_t count = 0;
    for (const struct cli_option *option = options; option->name; option++)
        if (option_applies(option, command))
            names[count++] = option->name;
    return settings_unknown_flag(PROGRAM_CLIENT | PROGRAM_WORKER, word, names, error);
}

int option_find(const char *word, const struct cli_command *command, const struct cli_option **option,
                const char **value, struct error *error)
{
    const struct cli_option *misplaced = NULL;
    for (const struct cli_option *row = options; row->name; row++) {
        if (!is_spelled(row, word))
            continue;
        misplaced = row;
        if (!option_applies(row, command))
            continue;
        const char *joined = word[1] == '-' ? strchr(word, '=') : word[2] ? word + 1 : NULL;
        *value = joined ? joined + 1 : NULL;
        *option = row;
        return 0;
    }
    if (!misplaced)
        return unknown_option(word, command, error);
    if (!command)
        return error_set(error, EINVAL, "--%s goes after the command", misplaced->name);
    return error_set(error, EINVAL, "%s has no flag --%s", command->name, misplaced->name);
}
