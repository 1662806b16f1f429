#include "policy/predict/warm/warm.h"

#include "include/relaxed.h"
#include "policy/predict/warm/region_table.h"

/* A record counts pages in 32 bits. Only a device, whose size is not known, is taken for larger. */
#define LARGEST_FILE_BYTES ((uint64_t)UINT32_MAX * PAGE_BYTES)

enum {
    /* In pieces that had time to arrive. Reclaim takes a few pages from any cache. */
    MISSES_OF_A_LOSS = 32,
    /* Regions that are read alike differ by less than this in their misses. */
    RIVAL_TIMES = 4,
};

static uint32_t piece_of(const struct read_event *read)
{
    return (uint32_t)(read->offset % REGION_BYTES_EACH / PIECE_BYTES);
}

static bool is_taken(const struct file_region *region, uint32_t piece)
{
    return PEEK(region->taken[piece / 64]) >> piece % 64 & 1;
}

static uint32_t ms_of(uint64_t ns)
{
    return (uint32_t)(ns / MILLISECOND);
}

/* What a region's misses are held against. */
static uint64_t judged_bytes(const struct file_region *region)
{
    return clamp((uint64_t)PEEK(region->file_pages) * PAGE_BYTES, PAGE_BYTES, REGION_BYTES_EACH);
}

/* A short last region could look hot by chance, so it counts as a full one until its neighbour is.
 */
static uint64_t offered_bytes(struct file_region *table, const struct file_region *region,
                              const struct question *question)
{
    if (region_bytes(region) == judged_bytes(region) || question->read->offset < REGION_BYTES_EACH)
        return judged_bytes(region);
    struct read_event below = *question->read;
    below.offset -= REGION_BYTES_EACH;
    const struct file_region *neighbour = region_find(table, &below, question->observing);
    return neighbour && region_taken_bytes(neighbour) > 0 ? region_bytes(region)
                                                          : judged_bytes(region);
}

static bool take(const struct offer *self, struct extent *extent)
{
    struct file_region *const region = self->part;
    const uint64_t start = self->read->offset - self->read->offset % REGION_BYTES_EACH;
    const uint64_t bytes = region_bytes(region);
    for (uint32_t turn = 0; turn < 2 * REGION_PIECES; turn++) {
        const uint32_t away = (turn + 1) / 2;
        const uint32_t piece = turn % 2 ? piece_of(self->read) + away : piece_of(self->read) - away;
        const uint64_t from = piece * PIECE_BYTES, bit = UINT64_C(1) << piece % 64;
        if (from >= bytes || is_taken(region, piece) ||
            (atomic_fetch_or(&region->taken[piece / 64], bit) & bit))
            continue;
        *extent = (struct extent){start + from, start + least(from + PIECE_BYTES, bytes)};
        POKE(region->taken_at_ms, ms_of(self->read->now_ns));
        ADD(region->unused_pages, (uint32_t)((extent->to - extent->from) / PAGE_BYTES));
        return true;
    }
    return false;
}

static uint64_t density_of(const struct file_region *region, uint64_t now_ns)
{
    return scale((uint64_t)PEEK(region->missed_pages) >> region_half_lives(region, now_ns),
                 REGION_BYTES_EACH, judged_bytes(region));
}

static uint64_t demand(const struct offer *self)
{
    const struct file_region *const table = self->source, *const own = self->part;
    const uint64_t least_density = density_of(own, self->read->now_ns) / RIVAL_TIMES;
    uint64_t bytes = 0;
    for (const struct file_region *region = table; region < table + STATE_REGIONS; region++)
        if (PEEK(region->key) && PEEK(region->observed) == PEEK(own->observed) &&
            density_of(region, self->read->now_ns) >= least_density)
            bytes += excess(region_bytes(region), region_taken_bytes(region));
    return bytes;
}

static void note(const struct offer *self, enum restraint restraint)
{
    POKE(((struct file_region *)self->part)->restraint, (uint8_t)restraint);
}

/* A page may be read twice, so no more is credited than was taken. */
static uint64_t credit_use(struct file_region *region, const struct read_event *read)
{
    const uint32_t unused = PEEK(region->unused_pages);
    const uint32_t pages = (uint32_t)least(page_ceiling(read->length) / PAGE_BYTES, unused);
    POKE(region->unused_pages, unused - pages);
    return (uint64_t)pages * PAGE_BYTES;
}

/* The page was evicted, or the file system pays hints no heed. */
static bool shows_a_loss(const struct file_region *region, const struct question *question)
{
    const struct read_event *read = question->read;
    return question->missed && !question->observing &&
           ((read->fetched_bytes > 0 && !read->unaccounted) ||
            distance(ms_of(read->now_ns), PEEK(region->taken_at_ms)) * MILLISECOND >
                2 * read->duration_ns + MILLISECOND);
}

static void count_loss(struct file_region *region)
{
    if (ADD(region->misses_in_taken, 1) + 1 < MISSES_OF_A_LOSS)
        return;
    region_start_afresh(region);
    POKE(region->losses, (uint8_t)least(PEEK(region->losses) + 1U, UINT8_MAX));
}

static void count_miss(struct file_region *region, const struct read_event *read)
{
    const uint64_t pages = least(page_ceiling(read->length), REGION_BYTES_EACH) / PAGE_BYTES;
    ADD(region->misses, 1);
    ADD(region->missed_pages, (uint32_t)pages);
    POKE(region->file_pages,
         (uint32_t)(page_ceiling(least(read->file.bytes, LARGEST_FILE_BYTES)) / PAGE_BYTES));
}

void warm_predict(void *state, const struct question *question, struct answer *answer)
{
    const struct read_event *read = question->read;
    if (question->claimed || read->offset >= LARGEST_FILE_BYTES)
        return;
    struct file_region *region = region_find(state, read, question->observing);
    if (region && is_taken(region, piece_of(read))) {
        if (shows_a_loss(region, question))
            count_loss(region);
        else if (question->missed || !question->observing)
            answer->offered_bytes_read = credit_use(region, read);
        return;
    }
    if (!question->missed || !(region || (region = region_add(state, read, question->observing))))
        return;
    count_miss(region, read);
    answer->offered = true;
    answer->offer = (struct offer){
        .bytes = offered_bytes(state, region, question),
        .misses = PEEK(region->misses),
        .missed_bytes = (uint64_t)PEEK(region->missed_pages) * PAGE_BYTES,
        .losses = PEEK(region->losses),
        .begun = region_taken_bytes(region) > 0,
        .take = take,
        .demand = demand,
        .note = note,
        .source = state,
        .part = region,
        .read = read,
    };
}
