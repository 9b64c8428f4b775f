/* The job validator: any record is a job or has a problem, and either way gets a result that can be read. */
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "common/protocol/needs.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"
#include "dispatcher/flows/flow_key.h"
#include "tests/fuzz/fuzz.h"

enum {
    RECORD_BYTES = 256 * 1024,
};

/* The flow's name is found without the parser. If the two disagreed, a session's jobs could lose their order.
 */
static void check_flow(struct slice input, const struct job *job, bool is_good)
{
    struct flow_key key = flow_key_of(input);
    AUTO_JSON json_t *session = json_text_parse_member(utf8_skip_byte_order_mark(input), "session");
    if (!is_good || !job_is_in_session(job) || !(json_is_string(session) || job_field(job, "reuse_key")))
        return;
    AUTO_JSON json_t *plain = json_pack("{ss% ss%}", "tenant", job_tenant(job).data, job_tenant(job).size,
                                        "session", job->session.data, job->session.size);
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, plain);
    REQUIRE(strcmp(key.name, flow_key_of(buffer_slice(&text)).name) == 0);
}

void fuzz_one(struct slice input)
{
    AUTO_JOB struct job job;
    AUTO_RESULT struct result result = {0};
    bool is_good = job_parse(input, &(struct source){.topic = "t"}, RECORD_BYTES, &job, &result.problem);
    REQUIRE(is_good == (result.problem.code == PROBLEM_NONE));
    REQUIRE(is_good ? job.op != NULL : problem_is_rejection(&result.problem) && result.problem.message[0]);
    check_flow(input, &job, is_good);

    AUTO_BUFFER struct buffer needs = {0}, text = {0};
    if (is_good)
        needs_of_job(&job, &needs);
    REQUIRE(!slice_has_nul(buffer_slice(&needs)) && !strchr(buffer_slice(&needs).data, '\n'));

    struct error error;
    REQUIRE(result_render(&job, &result, result_room(RECORD_BYTES), &text, &error) == 0);
    REQUIRE(text.size <= result_room(RECORD_BYTES) && !memchr(text.data, '\n', text.size));
    REQUIRE(utf8_is_valid(buffer_slice(&text)));
    AUTO_JSON json_t *read_back = json_text_parse(buffer_slice(&text), &error);
    REQUIRE(json_member(read_back, "id") && json_member(read_back, "status"));
    REQUIRE(!is_good || !job_field(&job, "meta") ||
            json_equal(json_member(read_back, "meta"), job_field(&job, "meta")));
}
