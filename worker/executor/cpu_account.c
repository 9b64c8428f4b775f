#include "worker/executor/cpu_account.h"

#include "common/alloc/alloc.h"

struct cpu_account *cpu_account_new(struct executor *executor, struct slice tenant)
{
    struct cpu_account *account = NEW(struct cpu_account);
    *account = (struct cpu_account){.executor = executor, .tenant = alloc_slice(tenant)};
    return account;
}

void cpu_account_destroy(struct cpu_account *account)
{
    free((char *)account->tenant.data);
    free(account);
}

void cpu_account_charge(void *context, struct cpu_time more)
{
    const struct cpu_account *account = context;
    const struct executor *executor = account->executor;
    if (account->session_usage)
        usage_add(account->session_usage,
                  &(struct usage){.cpu_user_us = more.user_us, .cpu_system_us = more.system_us});
    if (executor->cpu_sink)
        executor->cpu_sink(executor->cpu_context, account->tenant, more.user_us + more.system_us);
}
