#include "worker/guest/warm/exec_state.h"

#include "common/base/cleanup.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

/* In /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_START_CODE = 26,
    FIELD_END_CODE,
    FIELD_START_STACK,
    FIELD_START_DATA = 45,
    FIELD_END_DATA,
    FIELD_START_BRK,
    FIELD_ARG_START,
    FIELD_ARG_END,
    FIELD_ENV_START,
    FIELD_COUNT,
};

enum {
    LEAST_RSEQ_BYTES = 32,
};

static struct prctl_mm_map layout;
static pid_t *thread_id;
static void *robust_list;
static size_t robust_list_size;

static size_t environment_size(void)
{
    size_t size = 0;
    for (char **variable = environ; *variable; variable++)
        size += strlen(*variable) + 1;
    return size;
}

static int read_layout(void)
{
    char text[2048] = "";
    AUTO_CLOSE int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    char *rest = fd < 0 || read(fd, text, sizeof text - 1) < 0 ? NULL : strrchr(text, ')');
    if (!rest)
        return -1;
    rest += strlen(") ");
    unsigned long long field[FIELD_COUNT] = {0};
    for (int i = FIELD_STATE; rest && i < FIELD_COUNT; i++)
        field[i] = strtoull(strsep(&rest, " "), NULL, 10);
    layout = (struct prctl_mm_map){
        .start_code = field[FIELD_START_CODE],
        .end_code = field[FIELD_END_CODE],
        .start_data = field[FIELD_START_DATA],
        .end_data = field[FIELD_END_DATA],
        .start_brk = field[FIELD_START_BRK],
        .start_stack = field[FIELD_START_STACK],
        .arg_start = field[FIELD_ARG_START],
        .arg_end = field[FIELD_ARG_END],
        .env_start = field[FIELD_ENV_START],
        .env_end = field[FIELD_ENV_START] + environment_size(),
        .exe_fd = (__u32)-1,
    };
    return 0;
}

static int apply_layout(void)
{
    layout.brk = (uintptr_t)sbrk(0);
    return prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0);
}

int exec_state_save(void)
{
    if (prctl(PR_GET_TID_ADDRESS, &thread_id) < 0 ||
        syscall(SYS_get_robust_list, 0, &robust_list, &robust_list_size) < 0)
        return -1;
    return read_layout() < 0 ? -1 : apply_layout();
}

void exec_state_adopt_thread(void)
{
    *thread_id = (pid_t)syscall(SYS_set_tid_address, thread_id);
    syscall(SYS_set_robust_list, robust_list, robust_list_size);
#ifdef RSEQ_SIG
    if (__rseq_size > 0)
        syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
                __rseq_size > LEAST_RSEQ_BYTES ? __rseq_size : LEAST_RSEQ_BYTES, 0, RSEQ_SIG);
#endif
}

int exec_state_set_arguments(struct slice arguments)
{
    /* A job's arguments begin with the template's, so the same size means the same arguments. */
    if (arguments.size == layout.arg_end - layout.arg_start)
        return 0;
    layout.arg_start = (uintptr_t)arguments.data;
    layout.arg_end = layout.arg_start + arguments.size;
    return apply_layout();
}
