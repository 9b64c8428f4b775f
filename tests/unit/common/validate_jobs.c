/*
 * Prints whether each line of stdin is a valid job, for the test that compares the validator with the schema.
 */
#include "common/protocol/job.h"
#include "common/protocol/validation/parse.h"

int main(void)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        AUTO_JOB struct job job;
        AUTO_PROBLEM struct problem problem = {0};
        bool is_good =
            job_parse((struct slice){line, (size_t)size}, &(struct source){0}, SIZE_MAX, &job, &problem);
        puts(is_good ? "good" : "bad");
    }
    return 0;
}
