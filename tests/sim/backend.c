#include "tests/sim/backend.h"

enum { KEPT_LISTS = 256, SEGMENT_BLOCKS = 131072 };

const struct built_list *draw_list(enum built_kind kind, uint32_t count, uint64_t seed)
{
    static struct built_list lists[KEPT_LISTS];
    static uint32_t blocks[KEPT_LISTS][MOST_BUILT_PAGES], drawn;
    const uint32_t slot = drawn++ % KEPT_LISTS, step = SEGMENT_BLOCKS / count;
    uint32_t *const own = blocks[slot];
    seed = seed * 7919 + 1;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t other = kind < BUILT_BITMAP ? between(&seed, 0, i) : i;
        own[i] = own[other];
        own[other] = i * step + between(&seed, 0, step - 1);
    }
    lists[slot] = (struct built_list){kind, count, own};
    return &lists[slot];
}

void add_listed_scan(struct script *script, const struct built_list *list, uint32_t blocks,
                     uint32_t plan_depth)
{
    for (uint32_t i = 0; i < blocks; i++)
        script_append(script, (struct access){.block = list->blocks[i],
                                              .of_table = true,
                                              .list = list,
                                              .current = i,
                                              .plan_depth = plan_depth});
}
