/* The beginnings of the executor's structures. tests/postgres_layout.bats holds them to its
 * headers. */
#pragma once

#include <stdint.h>

/* EState, nodes/execnodes.h */
struct executor_state {
    uint32_t type;
    int32_t direction;
    const void *snapshot;
};

/* PlanState, nodes/execnodes.h */
struct plan_state {
    uint32_t type;
    const void *plan;
    const struct executor_state *executor;
    void *(*next_row)(struct plan_state *self);
};

/* QueryDesc, executor/execdesc.h */
struct query {
    uint32_t operation;
    const void *plan;
    const char *text;
    const void *snapshot;
    const void *unused[6];
    const struct executor_state *executor; /* these two are NULL once it has ended */
    struct plan_state *top;
};

/* FmgrInfo, fmgr.h */
struct function {
    uintptr_t address;
    uint64_t unused[5];
};

/* FunctionCallInfoBaseData, fmgr.h */
struct function_call {
    struct function *function;
    uintptr_t context;
    const void *result;
    uint32_t collation;
    uint8_t is_null;
    int16_t arguments;
};

/* ErrorContextCallback, utils/elog.h */
struct error_callback {
    struct error_callback *previous;
    void (*call)(void *argument);
    void *argument;
};

/* ErrorData, utils/elog.h */
struct error {
    int32_t level;
};

enum {
    LEAST_ERROR_LEVEL = 20, /* ERROR in 13; later versions have it one higher */
    OPERATION_SELECT = 1,
    OPERATION_DELETE = 4,
    OPERATIONS = 16, /* more than there are of CmdType, nodes/nodes.h */
    FORWARD = 1,     /* ForwardScanDirection, access/sdir.h */
};
