/* A sample is what the metrics need of one result. It travels with the result until that is published. */
#pragma once

#include "common/protocol/result.h"

enum {
    SAMPLE_WORD_SIZE = 40,
    SAMPLE_LABEL_SIZE = 257,
    SAMPLE_EXCERPT_SIZE = 97,
};

/* Texts are UTF-8, with U+FFFD in place of control characters, and cut to fit. */
struct sample {
    char op[SAMPLE_WORD_SIZE];
    char status[SAMPLE_WORD_SIZE];
    char code[SAMPLE_WORD_SIZE]; /* of its `error`, or empty */
    char language[SAMPLE_WORD_SIZE];
    char tenant[SAMPLE_LABEL_SIZE];
    char id[SAMPLE_EXCERPT_SIZE], session[SAMPLE_EXCERPT_SIZE], worker[SAMPLE_EXCERPT_SIZE];

    bool is_control;
    bool ran;
    int exit_code; /* -1 where it has none */
    int attempt;
    double queue_ms;
    double run_ms, memory_byte_ms; /* the compiler's included */
};

/* Both are released with free(). */
struct sample *sample_new(const struct job *job, const struct result *result);

/* For a result that was made elsewhere. Its JSON does not give the language. */
struct sample *sample_from_json(const json_t *result);

/* For a result that Kafka refused, and that an `error` replaces. Accepts NULL. */
void sample_mark_undeliverable(struct sample *sample);

/* Copies `from` by the rules for a sample's texts. */
void sample_copy_text(char *text, size_t size, struct slice from);
