/*
 * Follows a reader through a tree of pages; tree.h has the picture. The first half of this file
 * keeps the levels of a walk up to date. The second half describes them to the queue, as a sequence
 * and its indirect pages.
 */

#include "policy/sources/tree.h"

enum {
    /* No page is opened while the level below has this many to come: twice the most requests. */
    LOOKAHEAD_PAGES = LEVEL_PAGES / 4,
    REACH = 64, /* pages that the reader may pass in one step, having them in its own cache */
    PAGES_REMEMBERED = 128,
    MOST_COPIES_PER_READ = 32, /* some 100 microseconds, and as many as one read can hint */
    MOST_FRUITLESS = 32,
};

static struct walk_entry *entry_at(struct tree_walk *walk, uint32_t level, uint64_t number)
{
    return &AT(AT(walk->entries, level), number % LEVEL_PAGES);
}

static uint32_t microseconds(uint64_t ns)
{
    return (uint32_t)(ns / MICROSECOND);
}

void tree_walk_begin(struct tree_walk *walk, const struct file *tree, uint32_t page_bytes,
                     uint32_t part_pages)
{
    walk->sequence++;
    walk->tree = *tree;
    walk->page_bytes = page_bytes;
    walk->part_pages = part_pages;
    walk->floor = LEAF_LEVEL;
    walk->blind = false;
    FOR_EACH (level, walk->levels)
        *level = (struct walk_level){level->count, level->count, level->count,
                                     level->indirect_cursor, .proofs = 0};
}

void tree_walk_set_floor(struct tree_walk *walk, uint32_t level, const struct progress *progress)
{
    const struct walk_level *old = &AT(walk->levels, walk->floor);
    const uint64_t cursor = progress->cursor / most(walk->page_bytes, PAGE_BYTES);
    for (uint64_t number = old->reached; number < least(cursor, old->count); number++)
        entry_at(walk, walk->floor, number)->hinted = walk->last_read_us | 1;
    walk->floor = level;
    walk->sequence++;
}

void tree_walk_catch_up(struct tree_walk *walk, const struct progress *progress, uint64_t now_ns)
{
    for (uint32_t height = LEAF_LEVEL; height < WALK_LEVELS; height++) {
        struct walk_level *level = &AT(walk->levels, height);
        const uint64_t indirect_cursor = least(progress->indirect_cursor[height], level->count);
        for (uint64_t number = most(level->indirect_cursor, level->opened);
             number < indirect_cursor; number++)
            entry_at(walk, height, number)->hinted = walk->last_read_us | 1;
        level->indirect_cursor = indirect_cursor;
        level->urgent = false;
    }
    walk->last_read_us = microseconds(now_ns);
}

static void drop_from(struct tree_walk *walk, uint32_t lowest)
{
    for (uint32_t height = lowest; height < WALK_LEVELS; height++)
        walk->levels[height].opened = walk->levels[height].reached = walk->levels[height].count;
}

void tree_walk_drop_indirect_pages(struct tree_walk *walk)
{
    drop_from(walk, PARENT_LEVEL);
}

bool tree_walk_has_indirect_pages(const struct tree_walk *walk)
{
    for (uint32_t height = PARENT_LEVEL; height < WALK_LEVELS; height++)
        if (walk->levels[height].opened < walk->levels[height].count)
            return true;
    return false;
}

/* Pages that must stay: in the sequence until they are read, and above it until they are opened. */
static uint64_t backlog(const struct tree_walk *walk, uint32_t height)
{
    const struct walk_level *level = &AT(walk->levels, height);
    return level->count - (height > walk->floor ? level->opened : level->reached);
}

bool tree_walk_add(struct tree_walk *walk, uint32_t height, uint32_t page, uint32_t note)
{
    struct walk_level *level = &AT(walk->levels, height);
    if (backlog(walk, height) >= LEVEL_PAGES) {
        drop_from(walk, (uint32_t)most(height + 1, PARENT_LEVEL));
        return false;
    }
    *entry_at(walk, height, level->count++) = (struct walk_entry){.page = page, .note = note};
    INVARIANT(backlog(walk, height) <= LEVEL_PAGES);
    level->reached = most(level->reached, excess(level->count, LEVEL_PAGES));
    level->opened = most(level->opened, level->reached);
    return true;
}

/* The number that the first child of this entry has, or would have. */
static uint64_t first_child_of(const struct tree_walk *walk, uint32_t height, uint64_t number)
{
    const uint64_t count = walk->levels[height - 1].count;
    if (number >= walk->levels[height].opened)
        return count;
    return excess(count, (uint32_t)count - walk_entry_at(walk, height, number)->first_child);
}

/* The reader is at this entry, so it is done with all that lies under those before. */
static void pass_to(struct tree_walk *walk, uint32_t height, uint64_t number)
{
    for (;; height--) {
        struct walk_level *level = &AT(walk->levels, height);
        level->passed += (uint32_t)least(excess(number, level->reached), REACH);
        level->reached = most(level->reached, number);
        level->opened = most(level->opened, level->reached);
        INVARIANT(level->opened <= level->count);
        if (height == ROW_LEVEL)
            return;
        number = first_child_of(walk, height, number);
    }
}

/* It has come through the pages above, though it may have had them in its own cache. */
static void pass_ancestors(struct tree_walk *walk, uint32_t height)
{
    while (++height < WALK_LEVELS) {
        struct walk_level *level = &AT(walk->levels, height);
        while (level->reached < level->opened &&
               first_child_of(walk, height, level->reached) < walk->levels[height - 1].reached)
            level->reached++;
    }
}

const struct walk_entry *tree_walk_follow(struct tree_walk *walk, uint32_t height, uint32_t page,
                                          const struct read_event *read)
{
    struct walk_level *level = &AT(walk->levels, height);
    const uint64_t end = least(level->count, level->reached + REACH + read->unseen_reads);
    uint64_t number = level->reached;
    while (number < end && entry_at(walk, height, number)->page != page)
        number++;
    if (number == end)
        return NULL;

    const uint32_t passed = level->passed;
    pass_to(walk, height, number);
    level->passed = passed + (uint32_t)excess(level->passed - passed, read->unseen_reads) + 1;
    level->read++;
    while (level->passed > PAGES_REMEMBERED) {
        level->read = (level->read + 1) / 2;
        level->passed = (level->passed + 1) / 2;
    }
    level->reached++;
    level->proofs++;
    walk->fruitless -= walk->fruitless > 0;
    if (height == ROW_LEVEL)
        level->opened = level->reached;
    pass_ancestors(walk, height);
    return entry_at(walk, height, number);
}

/* `content` is empty if there is no such page. */
static void open_next(struct tree_walk *walk, uint32_t height, struct bytes content,
                      struct page_opener opener)
{
    struct walk_level *level = &AT(walk->levels, height);
    const uint64_t before = walk->levels[height - 1].count;
    struct walk_entry *entry = entry_at(walk, height, level->opened++);
    entry->first_child = (uint32_t)before;
    if (content.length == 0)
        return;
    walk->fruitless += !opener.open(opener.context, height, *entry, content);
    const uint32_t children = (uint32_t)(walk->levels[height - 1].count - before);
    level->fanout = level->fanout ? (level->fanout + children) / 2 : children;
}

void tree_walk_open_reached(struct tree_walk *walk, uint32_t height, struct bytes content,
                            struct page_opener opener)
{
    if (walk->levels[height].opened < walk->levels[height].reached)
        open_next(walk, height, content, opener);
}

const struct walk_entry *tree_walk_follow_indirect_page(struct tree_walk *walk, uint32_t page,
                                                        struct bytes content,
                                                        const struct read_event *read,
                                                        struct page_opener opener)
{
    for (uint32_t height = PARENT_LEVEL; height < WALK_LEVELS; height++) {
        const struct walk_entry *entry = tree_walk_follow(walk, height, page, read);
        if (entry) {
            tree_walk_open_reached(walk, height, content, opener);
            return entry;
        }
    }
    return NULL;
}

/*
 * Asking for a page that is not cached may fetch it, and that is the queue's to decide. But once
 * it has fetched all that is known, the next parent is what it will ask for in any case.
 */
static bool may_ask_for(const struct tree_walk *walk, uint32_t height,
                        const struct progress *progress)
{
    const uint64_t known = walk->levels[walk->floor].count;
    const bool starved = tree_walk_ahead(walk, walk->floor) == 0 ||
                         progress->cursor >= known * most(walk->page_bytes, PAGE_BYTES);
    return walk_entry_at(walk, height, walk->levels[height].opened)->hinted ||
           (height >= PARENT_LEVEL && progress->fetching && starved &&
            backlog(walk, height - 1) == 0);
}

static bool is_due(const struct walk_entry *entry, const struct question *question)
{
    const uint32_t age_us = microseconds(question->read->now_ns) + 1 - entry->hinted;
    return entry->hinted && age_us * MICROSECOND >= question->latency_ns;
}

/* Returns false if the page has yet to arrive. */
static bool copy_and_open(struct tree_walk *walk, uint32_t height, const struct question *question,
                          struct page_opener opener)
{
    const struct file *file = &question->read->file;
    const struct walk_entry *entry = entry_at(walk, height, walk->levels[height].opened);
    const uint32_t page = entry->page;
    if (walk->part_pages && page / walk->part_pages != file->part)
        return false;
    const uint64_t offset =
        (uint64_t)(walk->part_pages ? page % walk->part_pages : page) * walk->page_bytes;
    const struct buffer room = buffer_part(opener.buffer, 0, walk->page_bytes);
    const enum file_copy copy = question->platform->copy_from_file(
        question->platform, file->fd, offset, is_due(entry, question), room);
    walk->blind = copy == FILE_COPY_REFUSED;
    if (copy != FILE_COPY_DONE && (copy != FILE_COPY_EMPTY || offset < file->bytes)) {
        walk->levels[height].urgent = !entry->hinted && !walk->blind;
        return false;
    }
    walk->fruitless += copy == FILE_COPY_EMPTY;
    open_next(walk, height, copy == FILE_COPY_DONE ? as_bytes(room) : (struct bytes){0}, opener);
    return true;
}

void tree_walk_look_ahead(struct tree_walk *walk, const struct question *question,
                          const struct progress *progress, struct page_opener opener)
{
    /* Even asking whether a page is cached can set it on its way. */
    if (question->observing)
        return;
    walk->last_read_us = microseconds(question->read->now_ns); /* a new walk has not caught up */
    uint32_t copies = 0;
    for (uint32_t height = WALK_LEVELS - 1; height > walk->floor; height--)
        while (backlog(walk, height) > 0 && backlog(walk, height - 1) < LOOKAHEAD_PAGES &&
               !walk->blind && walk->fruitless < MOST_FRUITLESS &&
               may_ask_for(walk, height, progress) && copies++ < MOST_COPIES_PER_READ)
            if (!copy_and_open(walk, height, question, opener))
                break;
}

/* ------------------------------------------------------------
 * The walk as a sequence. A page's position is its number in the level, times its size or that of
 * the kernel's pages.
 */

/* The kernel's readahead survives gaps of about this. */
#define NEAR_BYTES (32 * KIB)

enum {
    LEAST_DENSITY = CERTAIN / 3, /* below this, the reader is looking things up */
    SAMPLED_STEPS = 32,
    LEAST_SAMPLED_STEPS = 4,
    FAR_STEP_SHARE = 16, /* one such step in this many still leaves offsets the faster */
};

struct sample {
    uint64_t steps;
    uint64_t adjacent;
    uint64_t near;
};

static uint64_t unit_of(const struct tree_walk *walk)
{
    return most(walk->page_bytes, PAGE_BYTES);
}

uint64_t tree_sequence_density(const struct tree_walk *walk, uint32_t height)
{
    const struct walk_level *level = &AT(walk->levels, height);
    return least(scale(level->read + 1, CERTAIN, level->passed + 1), CERTAIN);
}

static uint64_t near_pages(uint32_t page_bytes)
{
    return most(NEAR_BYTES / page_bytes, 2);
}

bool tree_sequence_are_near(uint32_t page_bytes, uint32_t page, uint32_t other)
{
    return distance(page, other) <= near_pages(page_bytes);
}

/* The steps ahead of the reader, made up with some behind it where few are known. */
static struct sample sample_of(const struct tree_walk *walk, uint32_t height)
{
    const struct walk_level *level = &AT(walk->levels, height);
    const uint64_t end = least(level->count, level->reached + SAMPLED_STEPS);
    const uint64_t first = most(excess(end, SAMPLED_STEPS), excess(level->reached, level->proofs));
    const uint64_t near = near_pages(walk->page_bytes);
    struct sample sample = {0};
    struct run_pair runs = {0};
    for (uint64_t number = first + 1; number < end; number++) {
        const uint32_t before = walk_entry_at(walk, height, number - 1)->page;
        const uint32_t page = walk_entry_at(walk, height, number)->page;
        if (sample.steps++ == 0)
            runs = (struct run_pair){before, before};
        sample.adjacent += page == before + 1;
        sample.near += run_pair_step(&runs, page, near) <= near;
    }
    return sample;
}

static bool is_in_file_order(struct sample sample)
{
    return sample.steps >= LEAST_SAMPLED_STEPS &&
           (sample.steps - sample.near) * FAR_STEP_SHARE < sample.steps;
}

bool tree_sequence_is_in_file_order(const struct tree_walk *walk, uint32_t height)
{
    return is_in_file_order(sample_of(walk, height));
}

static struct place place_of(const struct tree_walk *walk, uint32_t height, uint64_t number,
                             uint64_t skip, uint64_t length)
{
    const struct file *file = height == ROW_LEVEL ? &walk->rows : &walk->tree;
    const uint64_t page = walk_entry_at(walk, height, number)->page;
    const uint64_t offset = page_floor(page * walk->page_bytes) + skip;
    const uint64_t part_bytes = (uint64_t)walk->part_pages * walk->page_bytes;
    if (part_bytes == 0)
        return (struct place){file->fd, file->part, offset, length};
    return (struct place){file->fd, (uint32_t)(offset / part_bytes), offset % part_bytes,
                          least(length, part_bytes - offset % part_bytes)};
}

static bool next(const struct prediction *self, uint64_t position, struct extent *extent)
{
    const struct tree_walk *walk = self->source;
    const struct walk_level *level = &AT(walk->levels, walk->floor);
    const uint64_t unit = unit_of(walk), first = most(position / unit, level->reached);
    if (first >= level->count)
        return false;
    uint64_t end = first + 1;
    while (end < level->count && unit == walk->page_bytes && (end - first) * unit < MIB &&
           walk_entry_at(walk, walk->floor, end)->page ==
               walk_entry_at(walk, walk->floor, end - 1)->page + 1)
        end++;
    *extent = (struct extent){first * unit, end * unit};
    return true;
}

static struct place locate(const struct prediction *self, struct extent extent)
{
    const struct tree_walk *walk = self->source;
    return place_of(walk, walk->floor, extent.from / unit_of(walk), extent.from % unit_of(walk),
                    extent.to - extent.from);
}

/* About how many pages of the sequence come before those under this indirect page. */
static uint64_t pages_before(const struct tree_walk *walk, uint32_t height, uint64_t number)
{
    uint64_t pages = 0, spread = 1;
    for (uint32_t below = walk->floor + 1; below <= height; below++) {
        const struct walk_level *level = &AT(walk->levels, below);
        spread = least(spread * most(level->fanout, 1), UINT32_MAX);
        uint64_t waiting = (below == height ? number : level->count) - level->opened;
        /* A leaf can be looked at only while the host reads another, so it is due one sooner. */
        if (height == LEAF_LEVEL)
            waiting = excess(waiting, 1);
        pages += waiting * spread;
    }
    return pages;
}

static bool next_indirect(const struct prediction *self, uint32_t height, uint64_t from,
                          struct indirect_page *found)
{
    const struct tree_walk *walk = self->source;
    const struct walk_level *level = &AT(walk->levels, height);
    uint64_t number = most(from, level->opened);
    while (number < level->count && walk_entry_at(walk, height, number)->hinted)
        number++;
    if (height <= walk->floor || number >= level->count)
        return false;
    const uint64_t known = tree_walk_ahead(walk, walk->floor);
    const uint64_t next_leaf = height == LEAF_LEVEL ? least(known, level->fanout) : 0;
    const uint64_t lead = known - next_leaf + walk->fruitless + pages_before(walk, height, number);
    *found = (struct indirect_page){
        .place = place_of(walk, height, number, 0, unit_of(walk)),
        .number = number,
        .height = height - walk->floor,
        .lead_bytes = level->urgent && number == level->opened ? 0 : lead * unit_of(walk),
        .queue_bytes = (number - level->opened) * unit_of(walk),
    };
    return true;
}

bool tree_sequence_predict(const struct tree_walk *walk, uint32_t height,
                           const struct walk_entry *entry, struct prediction *prediction)
{
    const struct walk_level *level = &AT(walk->levels, walk->floor);
    const struct sample sample = sample_of(walk, walk->floor);
    const uint64_t density = tree_sequence_density(walk, walk->floor), unit = unit_of(walk);
    if (density < LEAST_DENSITY || is_in_file_order(sample))
        return false;
    const bool in_sequence = entry && height == walk->floor;
    const uint64_t proofs = excess(most(level->proofs, walk->levels[LEAF_LEVEL].proofs), 1);
    const uint64_t run =
        unit == walk->page_bytes ? (sample.steps + 1) / (sample.steps - sample.adjacent + 1) : 1;
    *prediction = (struct prediction){
        .evidence = {BASIS_OPEN_LIST, proofs, proofs * unit},
        .sequence = walk->sequence,
        .device = (walk->floor == ROW_LEVEL ? walk->rows : walk->tree).device,
        .reader = {(level->reached - in_sequence) * unit, level->reached * unit},
        .read_is_indirect = !in_sequence,
        .extent_bytes = run * unit,
        .density = density,
        .ascending = 2 * sample.adjacent > sample.steps,
        .next = next,
        .locate = locate,
        .next_indirect = next_indirect,
        .source = walk,
    };
    return true;
}
