#include "client/cli/temporary_session.h"

#include "client/cli/job_fields.h"
#include "client/cli/outcome.h"

enum {
    TTL_MS = 60000, /* in case this process is killed */
};

int temporary_session_create(struct request *request)
{
    AUTO_JSON json_t *job =
        request_new_job(request, "session.create",
                        (const char *[]){"tenant", "sandbox", "limits", "language", "deadline", NULL});
    job_set(job, "ttl_ms", json_integer(TTL_MS));
    int exit_code = request_exchange(request, job);
    if (exit_code == 0 && outcome_exit_code(request->answer) == 0)
        json_object_set(request->invocation->job, "session", request_datum(request, "session"));
    return exit_code;
}

void temporary_session_end(struct request *request)
{
    AUTO_JSON json_t *kill =
        request_new_job(request, "session.kill", (const char *[]){"tenant", "session", NULL});
    request_tidy(request, kill);
}
