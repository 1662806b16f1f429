/*
 * Keeps a scout going where an empty page would make its statement fail.
 *
 * To most statements, an empty page only means that a row has no match. But a TOASTed value whose
 * chunks are missing raises an ERROR, and so does a foreign key whose row is missing. Either would
 * end the scout at its first find. So a scout gets past them in two ways:
 *
 * - After an ERROR, it forgets the error and asks the executor for the statement's next row. A scan
 *   has moved on before its row is evaluated, so this does not meet the same row again.
 * - Foreign keys are checked in a loop that cannot be entered again. So each check is given a row
 *   once it has searched for its own, and does not fail. From 19 on, most checks search the index
 *   with no query that could be given a row. There the check's ERROR becomes a plain return.
 *
 * All of this runs in the scout alone, after it has been confined, and changes only the scout's own
 * copy of the server's variables. It would be reckless in a backend. Here a wrong guess about the
 * server costs no more than the scout.
 */
#include "shim/scout/executor.h"

#include "include/server.h"
#include "shim/platform/platform.h"
#include "shim/scout/child.h"
#include "shim/scout/executor_layout.h"

/* From 18 on it has no last argument, and then ignores ours. */
typedef void executor_run(struct query *query, int direction, uint64_t rows, bool once);

OF_THE_SERVER executor_run standard_ExecutorRun, *ExecutorRun_hook; /* executor/executor.h */
OF_THE_SERVER void *ExecGetResultType(struct plan_state *node);
OF_THE_SERVER void *MakeSingleTupleTableSlot(void *type,
                                             const void *kind); /* executor/tuptable.h */
OF_THE_SERVER void *ExecStoreAllNullTuple(void *slot);
OF_THE_SERVER const char TTSOpsVirtual[];
OF_THE_SERVER struct error_callback *error_context_stack; /* utils/elog.h */
OF_THE_SERVER struct error *CopyErrorData(void);
OF_THE_SERVER void FlushErrorState(void);
OF_THE_SERVER void LWLockReleaseAll(void); /* storage/lwlock.h */

typedef uintptr_t trigger(struct function_call *call);
OF_THE_SERVER trigger RI_FKey_check_ins, RI_FKey_check_upd; /* utils/fmgrprotos.h */

static struct {
    struct query *failed_query; /* the statement, once it has had an error */
    bool is_in_first_check;     /* of a foreign key, which began before the scout did */
    uintptr_t check_frame;      /* from which an ERROR returns, while such a trigger runs */
    bool deletes;               /* the last query that changed rows did */
    executor_run *next_hook;
    void *(*next_row)(struct plan_state *node); /* of the check that is being made */
} state;

static bool has_an_executor(void)
{
    return standard_ExecutorRun && &ExecutorRun_hook && &error_context_stack && TTSOpsVirtual;
}

/* ---- Finding the queries that are running ---- */

static bool may_be_address(uintptr_t word)
{
    return word % sizeof word == 0 && word >= MIB && word >> MACHINE_ADDRESS_BITS == 0;
}

struct candidate {
    const struct query *query;
    bool is_running;
};

static void examine(void *argument)
{
    struct candidate *const candidate = argument;
    const struct query *const query = candidate->query;
    candidate->is_running = query->operation < OPERATIONS && query->top && query->executor &&
                            query->snapshot && query->top->executor == query->executor &&
                            query->executor->snapshot == query->snapshot && query->text[0];
}

/* The server has no list of them, but the executor keeps the address of each on the stack. */
static struct query *running_query_at(uintptr_t place)
{
    const uintptr_t word = *(const uintptr_t *)place;
    if (!may_be_address(word))
        return NULL;
    struct candidate candidate = {(const struct query *)word, false};
    scout_attempt(examine, &candidate);
    return candidate.is_running ? (struct query *)word : NULL;
}

/*
 * Searches the stack from `*place` up, and leaves that beyond what it found. So repeated calls give
 * the queries from the innermost on, some of them several times, and then NULL.
 */
static struct query *next_running_query(uintptr_t *place)
{
    struct query *query = NULL;
    for (*place -= *place % sizeof *place; *place + sizeof *place <= stack_main_top() && !query;
         *place += sizeof *place)
        query = running_query_at(*place);
    return query;
}

static struct query *outermost_query(uintptr_t place)
{
    struct query *outermost = NULL;
    for (struct query *query; (query = next_running_query(&place));)
        outermost = query;
    return outermost;
}

/* ---- Going on after an ERROR ---- */

static void go_on_after_error(void *unused);
static struct error_callback error_callback = {.call = go_on_after_error};

static void forget_error(void)
{
    error_context_stack = &error_callback;
    FlushErrorState();
    LWLockReleaseAll();
}

/* The server calls this for each message, before it gives up the statement for an ERROR. */
static void go_on_after_error(void *unused)
{
    (void)unused;
    if (CopyErrorData()->level < LEAST_ERROR_LEVEL)
        return;
    if (state.check_frame) {
        forget_error();
        machine_abandon(state.check_frame, 1);
    }
    if (!state.failed_query)
        state.failed_query = outermost_query((uintptr_t)__builtin_frame_address(0));
    if (state.failed_query) {
        forget_error();
        standard_ExecutorRun(state.failed_query, FORWARD, 0, false);
    }
    scout_exit(OBSTACLE_NONE);
}

bool executor_has_failed(void)
{
    return state.failed_query;
}

/* The server takes its own callbacks off the front of the list, so ours goes at the end. */
static void watch_for_errors(void)
{
    struct error_callback **link = &error_context_stack;
    while (*link && *link != &error_callback)
        link = &(*link)->previous;
    *link = &error_callback;
}

void executor_note_empty_page(void)
{
    if (has_an_executor())
        watch_for_errors();
}

/* ---- Checks of foreign keys ---- */

/*
 * The server writes these queries itself. One that looks for referencing rows has its parameter on
 * the left. A deletion asks for the referenced row too, but only goes on if there is none.
 */
static bool needs_a_row(const struct query *query)
{
    static const char start[] = "SELECT 1 FROM ";
    return !state.deletes && strncmp(query->text, start, sizeof start - 1) == 0 &&
           strstr(query->text, " FOR KEY SHARE OF x") && !strstr(query->text, " WHERE $1");
}

static void *search_and_succeed(struct plan_state *node)
{
    node->next_row = state.next_row;
    node->next_row(node);
    return ExecStoreAllNullTuple(MakeSingleTupleTableSlot(ExecGetResultType(node), TTSOpsVirtual));
}

static void run_query(struct query *query, int direction, uint64_t rows, bool once)
{
    state.is_in_first_check = false;
    if (query->operation != OPERATION_SELECT)
        state.deletes = query->operation == OPERATION_DELETE;
    if (needs_a_row(query)) {
        state.next_row = query->top->next_row;
        query->top->next_row = search_and_succeed;
    }
    state.next_hook(query, direction, rows, once);
}

/* ---- Checks of foreign keys that run no query ---- */

enum {
    FIRST_VERSION_WITH_DIRECT_CHECKS = 19,
    NEIGHBOURING_TRIGGERS = 32, /* on each side of the one that is running */
};

static void check_insert(void *call)
{
    RI_FKey_check_ins(call);
}

static void check_update(void *call)
{
    RI_FKey_check_upd(call);
}

/* The result of a trigger that runs after its statement is ignored. */
static uintptr_t check_without_failing(work_function *check, struct function_call *call)
{
    state.is_in_first_check = false;
    watch_for_errors();
    machine_call(check, call, NULL, &state.check_frame);
    state.check_frame = 0;
    return 0;
}

static uintptr_t lenient_insert_trigger(struct function_call *call)
{
    return check_without_failing(check_insert, call);
}

static uintptr_t lenient_update_trigger(struct function_call *call)
{
    return check_without_failing(check_update, call);
}

/* Returns 0 unless the function is one of the two checks. */
static uintptr_t lenient_form_of(const struct function *function)
{
    return function->address == (uintptr_t)RI_FKey_check_ins   ? (uintptr_t)lenient_insert_trigger
           : function->address == (uintptr_t)RI_FKey_check_upd ? (uintptr_t)lenient_update_trigger
                                                               : 0;
}

struct trigger_search {
    const struct function_call *call;
    struct function *found;
};

static void examine_call(void *argument)
{
    struct trigger_search *const search = argument;
    if (lenient_form_of(search->call->function))
        search->found = search->call->function;
}

/* A trigger's call lies on the stack, and has no arguments. Its context lies in an outer frame. */
static struct function *running_check(uintptr_t place)
{
    struct trigger_search search = {0};
    for (place -= place % sizeof place;
         place + sizeof *search.call <= stack_main_top() && !search.found; place += sizeof place) {
        search.call = (const struct function_call *)place;
        if (may_be_address((uintptr_t)search.call->function) && search.call->arguments == 0 &&
            search.call->context > place && search.call->context < stack_main_top())
            scout_attempt(examine_call, &search);
    }
    return search.found;
}

static void make_lenient(void *argument)
{
    struct function *const function = argument;
    const uintptr_t lenient = lenient_form_of(function);
    if (lenient)
        function->address = lenient;
}

/*
 * A table's triggers have their functions in one array, whose bounds we do not know. Beyond them, a
 * word that holds the address of a check can only be meant for calling it. Returns whether a check
 * is running. That call has begun already, so its ERROR could not be turned into a return.
 */
static bool make_checks_lenient(uintptr_t frame)
{
    if (server_as_judged().major_version < FIRST_VERSION_WITH_DIRECT_CHECKS || !RI_FKey_check_ins ||
        !RI_FKey_check_upd)
        return false;
    struct function *const running = running_check(frame);
    for (int32_t i = -NEIGHBOURING_TRIGGERS; running && i <= NEIGHBOURING_TRIGGERS; i++)
        scout_attempt(make_lenient, running + i);
    return running;
}

/* ---- The start of a scout ---- */

void executor_begin(uintptr_t frame)
{
    if (!has_an_executor())
        return;
    const bool is_in_trigger = make_checks_lenient(frame);
    state.next_hook = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    ExecutorRun_hook = run_query;
    const struct query *const innermost = next_running_query(&frame), *writer = innermost;
    while (writer && writer->operation == OPERATION_SELECT)
        writer = next_running_query(&frame);
    state.deletes = writer && writer->operation == OPERATION_DELETE;
    state.is_in_first_check = is_in_trigger || (innermost && needs_a_row(innermost));
}

bool executor_needs_true_pages(void)
{
    return state.is_in_first_check;
}
