#include "shim/scout/mission.h"

#include "include/os.h"

void mission_give_way(void)
{
    OS_CALL(sched_yield);
}

void mission_end(enum obstacle obstacle)
{
    OS_CALL(exit_group, obstacle);
    __builtin_trap();
}
