/* Prints the validator's verdict on each line of stdin, for the test that compares it with the schema's. */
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
