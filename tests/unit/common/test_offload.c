#include "common/loop/offload.h"
#include "tests/unit/unit.h"

#include <semaphore.h>

static sem_t released;

static void await_release(void *semaphore)
{
    sem_wait(semaphore);
}

TEST(work_that_ends_is_waited_for_and_work_that_hangs_is_not)
{
    sem_init(&released, 0, 1);
    assert_true(offload_wait_for(await_release, &released, 60000));
    assert_false(offload_wait_for(await_release, &released, 10));
    sem_post(&released);
}

int main(void)
{
    return run_all_tests();
}
