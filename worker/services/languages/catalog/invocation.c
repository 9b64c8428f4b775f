#include "worker/services/languages/catalog/invocation.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/runtime/driver/kernel_limits.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/catalog/java_names.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* What a virtual machine needs beside its heap: a fixed part, and a share for the collector's tables. */
    HEAP_RESERVE_MIB = 32,
    HEAP_RESERVE_SHARE = 16,
    LEAST_HEAP_MIB = 8,
    /*
     * An array must fit in one generation, so Java's old generation is the whole heap, and a little for
     * Java's own objects. The young one gets what the serial collector's tables leave of that share.
     */
    JAVA_TABLES_SHARE = 256,
    JAVA_OWN_OBJECTS_MIB = 2,
    /* The old generation starts at half its size at most, so that garbage leaves room for a deep stack. */
    JAVA_MOST_INITIAL_OLD_MIB = 256,
    /* The stack gets only part of the memory, so that endless recursion ends in the language's own error. */
    STACK_SHARE = 4,
    MOST_STACK_KIB = 1 << 20, /* Java takes no more */
};

enum placeholder {
    PLACEHOLDER_SOURCE,
    PLACEHOLDER_MAIN,
    PLACEHOLDER_BUILD,
    PLACEHOLDER_DRIVER,
    PLACEHOLDER_CACHE,
    PLACEHOLDER_HOME,
    PLACEHOLDER_CPUS,
    PLACEHOLDER_MEMORY_MIB,
    PLACEHOLDER_HEAP_MIB,
    PLACEHOLDER_YOUNG_MIB,
    PLACEHOLDER_HEAP_WITH_YOUNG_MIB,
    PLACEHOLDER_INITIAL_HEAP_MIB,
    PLACEHOLDER_STACK_KIB,
    PLACEHOLDER_IF_CASES,
    PLACEHOLDER_UNLESS_CASES,
    PLACEHOLDER_COUNT,
};

struct placeholder_values {
    char *of[PLACEHOLDER_COUNT]; /* owned; NULL is empty */
};

static const char *const placeholder_names[PLACEHOLDER_COUNT] = {
    [PLACEHOLDER_SOURCE] = "{source}",
    [PLACEHOLDER_MAIN] = "{main}",
    [PLACEHOLDER_BUILD] = "{build}",
    [PLACEHOLDER_DRIVER] = "{driver}",
    [PLACEHOLDER_CACHE] = "{cache}",
    [PLACEHOLDER_HOME] = "{home}",
    [PLACEHOLDER_CPUS] = "{cpus}",
    [PLACEHOLDER_MEMORY_MIB] = "{memory_mib}",
    [PLACEHOLDER_HEAP_MIB] = "{heap_mib}",
    [PLACEHOLDER_STACK_KIB] = "{stack_kib}",
    [PLACEHOLDER_YOUNG_MIB] = "{young_mib}",
    [PLACEHOLDER_HEAP_WITH_YOUNG_MIB] = "{heap_with_young_mib}",
    [PLACEHOLDER_INITIAL_HEAP_MIB] = "{initial_heap_mib}",
    [PLACEHOLDER_IF_CASES] = "{if_cases}",
    [PLACEHOLDER_UNLESS_CASES] = "{unless_cases}",
};

static void placeholder_values_release(struct placeholder_values *values)
{
    for (int i = 0; i < PLACEHOLDER_COUNT; i++)
        free(TAKE_PTR(values->of[i]));
}

/* A word in braces, a doubled brace, or one byte. */
static struct slice next_piece(const char *text)
{
    if (text[0] != '{')
        return (struct slice){text, 1};
    if (text[1] == '{')
        return (struct slice){text, 2};
    size_t letters = strspn(text + 1, "abcdefghijklmnopqrstuvwxyz_");
    return (struct slice){text, letters > 0 && text[1 + letters] == '}' ? letters + 2 : 1};
}

static bool is_word(struct slice piece)
{
    return piece.size > 2;
}

/* Returns PLACEHOLDER_COUNT if the piece is not a placeholder. */
static enum placeholder placeholder_of(struct slice piece)
{
    enum placeholder placeholder = 0;
    while (placeholder < PLACEHOLDER_COUNT && !slice_is(piece, placeholder_names[placeholder]))
        placeholder++;
    return placeholder;
}

struct slice placeholders_find_unknown(const char *text)
{
    for (struct slice piece; *text; text += piece.size) {
        piece = next_piece(text);
        if (is_word(piece) && placeholder_of(piece) == PLACEHOLDER_COUNT)
            return piece;
    }
    return (struct slice){0};
}

static bool has_placeholder(const char *text, enum placeholder placeholder)
{
    for (struct slice piece; *text; text += piece.size)
        if (placeholder_of(piece = next_piece(text)) == placeholder)
            return true;
    return false;
}

/* Returns a new string. Placeholders within a value are not expanded. */
static char *expand(const char *text, const struct placeholder_values *values)
{
    AUTO_BUFFER struct buffer expanded = {0};
    for (struct slice piece; *text; text += piece.size) {
        piece = next_piece(text);
        enum placeholder placeholder = is_word(piece) ? placeholder_of(piece) : PLACEHOLDER_COUNT;
        if (placeholder == PLACEHOLDER_COUNT)
            buffer_append(&expanded, piece.data, is_word(piece) ? piece.size : 1);
        else if (values->of[placeholder])
            buffer_append_text(&expanded, values->of[placeholder]);
    }
    alloc_require(!expanded.failed);
    return alloc_string(buffer_slice(&expanded).data);
}

bool image_is_host(const char *image)
{
    return strcmp(image, HOST_IMAGE) == 0;
}

static char *decimal(int64_t number)
{
    return alloc_printf("%" PRId64, number);
}

static void add_sizes(struct placeholder_values *values, const struct limits *limits)
{
    int64_t memory_mib = limits->of[LIMIT_MEMORY_MIB];
    int64_t heap_mib = MAX(memory_mib - HEAP_RESERVE_MIB - memory_mib / HEAP_RESERVE_SHARE, LEAST_HEAP_MIB);
    int64_t young_mib = MAX(memory_mib / HEAP_RESERVE_SHARE - memory_mib / JAVA_TABLES_SHARE, 1);
    int64_t stack_kib = MIN(memory_mib * 1024 / STACK_SHARE, MOST_STACK_KIB);
    values->of[PLACEHOLDER_CPUS] = decimal(kernel_limit_cores(limits->of[LIMIT_CPUS]));
    values->of[PLACEHOLDER_MEMORY_MIB] = decimal(memory_mib);
    values->of[PLACEHOLDER_HEAP_MIB] = decimal(heap_mib);
    values->of[PLACEHOLDER_YOUNG_MIB] = decimal(young_mib);
    values->of[PLACEHOLDER_HEAP_WITH_YOUNG_MIB] = decimal(heap_mib + JAVA_OWN_OBJECTS_MIB + young_mib);
    values->of[PLACEHOLDER_INITIAL_HEAP_MIB] =
        decimal(MIN(heap_mib / 2, JAVA_MOST_INITIAL_OLD_MIB) + young_mib);
    values->of[PLACEHOLDER_STACK_KIB] = decimal(stack_kib);
}

/* Returns the name of the code's file. */
static char *add_names(struct placeholder_values *values, const struct invocation_request *request)
{
    const struct language *language = request->language;
    CLEANUP(java_names_release) struct java_names names = {0};
    if (language->is_named_like_java && request->code.data)
        names = java_names_of(request->code);
    char *file = names.file ? TAKE_PTR(names.file) : alloc_string(request->file ?: language->file);

    values->of[PLACEHOLDER_SOURCE] = alloc_printf(SANDBOX_CODE_DIR "/%s", file);
    values->of[PLACEHOLDER_MAIN] = names.main ? TAKE_PTR(names.main) : alloc_copy(file, strcspn(file, "."));
    values->of[PLACEHOLDER_BUILD] = alloc_string(LANGUAGE_BUILD_DIR);
    values->of[PLACEHOLDER_HOME] = alloc_string(SANDBOX_HOME);
    if (language->driver_name)
        values->of[PLACEHOLDER_DRIVER] = alloc_printf(LANGUAGE_BUILD_DIR "/%s", language->driver_name);
    if (request->cache_dir)
        values->of[PLACEHOLDER_CACHE] = alloc_string(request->cache_dir);
    return file;
}

static void add_defaults(struct string_list *env, const json_t *defaults,
                         const struct placeholder_values *values)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)defaults, name, value) {
        if (json_is_null(value))
            continue;
        AUTO_FREE char *expanded = expand(json_string_value(value), values);
        string_list_take(env, alloc_printf("%s=%s", name, expanded));
    }
}

/* The job's value of the variable, or else the image's, or else NULL. */
static const char *inherited_value(const struct invocation_request *request, const char *name)
{
    const char *value = json_member_string(request->variables, name);
    size_t size = strlen(name);
    for (const char *const *variable = request->image_env; !value && variable && *variable; variable++)
        if (strncmp(*variable, name, size) == 0 && (*variable)[size] == '=')
            value = *variable + size + 1;
    return value;
}

static void add_search_path(struct string_list *env, const char *name, const char *first, const char *others)
{
    string_list_take(env, others && *others ? alloc_printf("%s=%s:%s", name, first, others)
                                            : alloc_printf("%s=%s", name, first));
}

static void add_search_paths(struct string_list *env, const struct invocation_request *request,
                             const struct placeholder_values *values)
{
    const char *name;
    json_t *folder;
    json_object_foreach ((json_t *)request->language->search_path, name, folder) {
        if (json_is_null(folder))
            continue;
        AUTO_FREE char *first = expand(json_string_value(folder), values);
        add_search_path(env, name, first, inherited_value(request, name));
    }
}

/* These variables make the interpreter read sandq's start-up files. They come after all other variables. */
static void add_startup(struct string_list *env, const struct invocation_request *request)
{
    if (request->startup == SUBPROCESS_STARTS_BASH && !inherited_value(request, "BASH_ENV"))
        string_list_add(env, "BASH_ENV=" SANDBOX_CODE_DIR "/startup.sh");
    if (request->startup != SUBPROCESS_STARTS_PYTHON)
        return;
    static const char prefix[] = "PYTHONPATH=";
    const char *others = inherited_value(request, "PYTHONPATH");
    for (size_t i = 0; i < env->count; i++)
        if (text_starts_with(env->items[i], prefix))
            others = env->items[i] + strlen(prefix);
    add_search_path(env, "PYTHONPATH", SANDBOX_CODE_DIR, others);
}

/* Of two variables with one name, the later wins. */
static void add_variables(struct string_list *env, const struct invocation_request *request,
                          const struct placeholder_values *values)
{
    const struct language *language = request->language;
    if (language->host_path && image_is_host(request->image))
        string_list_take(env, alloc_printf("PATH=" SANDBOX_PATH ":%s", language->host_path));
    add_defaults(env, language->env, values);
    if (request->is_compile)
        add_defaults(env, language->compile_env, values);

    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)request->variables, name, value)
        string_list_take(env, alloc_printf("%s=%s", name, json_string_value(value)));
    add_search_paths(env, request, values);
    add_startup(env, request);
}

static bool is_left_out(const char *argument, const struct placeholder_values *values)
{
    static const enum placeholder conditions[] = {PLACEHOLDER_CACHE, PLACEHOLDER_IF_CASES,
                                                  PLACEHOLDER_UNLESS_CASES};
    for (size_t i = 0; i < LENGTH_OF(conditions); i++)
        if (!values->of[conditions[i]] && has_placeholder(argument, conditions[i]))
            return true;
    return false;
}

struct invocation invocation_make(const struct invocation_request *request)
{
    CLEANUP(placeholder_values_release) struct placeholder_values values = {0};
    struct invocation invocation = {.file = add_names(&values, request)};
    add_sizes(&values, request->limits);
    values.of[request->has_cases ? PLACEHOLDER_IF_CASES : PLACEHOLDER_UNLESS_CASES] = alloc_string("");
    for (size_t i = 0; i < json_array_size(request->words); i++) {
        const char *word = json_string_value(json_array_get(request->words, i));
        if (i == 0 || !is_left_out(word, &values))
            string_list_take(&invocation.argv, expand(word, &values));
    }
    add_variables(&invocation.env, request, &values);
    return invocation;
}

void invocation_release(struct invocation *invocation)
{
    string_list_release(&invocation->argv);
    string_list_release(&invocation->env);
    free(TAKE_PTR(invocation->file));
}
