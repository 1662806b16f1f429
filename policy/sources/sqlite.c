/*
 * The source for SQLite files. It names the leaves that a scan will read next, from the interior
 * pages above them. The file has three parts: decoding a page, remembering the interior pages that
 * the host has read, and following scans.
 */

#include "policy/sources/sqlite.h"
#include "include/arithmetic.h"
#include "include/checked.h"
#include "include/read.h"
#include "policy/sources/tree.h"

/*
 * An interior page, as "Database File Format" at sqlite.org gives it. Numbers are big-endian.
 *
 *   | type, free block, cells, content, fragments | last child | cell pointers -> <- cells |
 *   0     1           3      5        7           8            12
 *
 * A leaf's header lacks the last child. In the first page all this follows the file's own header.
 * Cell pointers are in key order, and in tables and indexes alike a cell starts with its child.
 * Each value that steers an access is loaded once, and checked after loading.
 */

enum {
    SMALLEST_PAGE_BYTES = 512,
    FILE_HEADER_BYTES = 100,

    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,

    CELLS_FIELD = 3,
    CONTENT_FIELD = 5,
    FRAGMENTS_FIELD = 7,
    LAST_CHILD_FIELD = 8,
    LEAF_HEADER_BYTES = 8,
    INTERIOR_HEADER_BYTES = 12,

    MOST_FRAGMENT_BYTES = 60,
    POINTER_BYTES = 2,
    CHILD_BYTES = 4,
};

static uint32_t load(struct bytes page, size_t at, uint32_t bytes)
{
    uint32_t value = 0;
    for (uint32_t i = 0; i < bytes; i++)
        value = value << 8 | load8(page, at + i);
    return value;
}

/* Whether the data starts as a database does. */
static bool sqlite_page_is_first(struct bytes data)
{
    static const uint8_t magic[] = "SQLite format 3";
    return data.length >= sizeof magic && load8(data, 0) == magic[0] &&
           same_bytes(bytes_part(data, 0, sizeof magic), BYTES_OF(magic));
}

static uint32_t header_of(struct bytes page)
{
    return sqlite_page_is_first(page) ? FILE_HEADER_BYTES : 0;
}

enum sqlite_page_kind sqlite_page_kind(struct bytes page)
{
    const size_t bytes = page.length;
    if (bytes < SMALLEST_PAGE_BYTES || bytes > SQLITE_LARGEST_PAGE_BYTES || (bytes & (bytes - 1)))
        return SQLITE_NO_TREE_PAGE;
    const uint32_t header = header_of(page), type = load8(page, header);
    const bool leaf = type == INDEX_LEAF || type == TABLE_LEAF;
    if (!leaf && type != INDEX_INTERIOR && type != TABLE_INTERIOR)
        return SQLITE_NO_TREE_PAGE;
    const uint32_t pointers = header + (leaf ? LEAF_HEADER_BYTES : INTERIOR_HEADER_BYTES);
    const uint32_t cells = load(page, header + CELLS_FIELD, 2);
    const uint32_t stored = load(page, header + CONTENT_FIELD, 2);
    const uint32_t content = stored ? stored : SQLITE_LARGEST_PAGE_BYTES;
    if (pointers + cells * POINTER_BYTES > content || content > bytes ||
        load8(page, header + FRAGMENTS_FIELD) > MOST_FRAGMENT_BYTES ||
        (cells > 0 && load(page, pointers, POINTER_BYTES) < content))
        return SQLITE_NO_TREE_PAGE;
    return leaf ? SQLITE_LEAF : SQLITE_INTERIOR;
}

uint32_t sqlite_page_children(struct bytes page, uint32_t (*children)[SQLITE_MOST_CHILDREN])
{
    if (sqlite_page_kind(page) != SQLITE_INTERIOR)
        return 0;
    const uint32_t header = header_of(page), cells = load(page, header + CELLS_FIELD, 2);
    const uint32_t pointers = header + INTERIOR_HEADER_BYTES;
    const uint32_t pointers_end = pointers + cells * POINTER_BYTES;
    if (pointers_end + cells * (CHILD_BYTES + 1) > page.length)
        return 0;
    for (uint32_t cell = 0; cell <= cells; cell++) {
        const uint32_t at = cell < cells ? load(page, pointers + (size_t)cell * POINTER_BYTES, 2)
                                         : header + LAST_CHILD_FIELD;
        if (cell < cells && (at < pointers_end || at + CHILD_BYTES >= page.length))
            return 0;
        const uint32_t number = load(page, at, CHILD_BYTES);
        if (number < 2) /* the first page is a root */
            return 0;
        AT(*children, cell) = number - 1;
    }
    return cells + 1;
}

/*
 * The interior pages that the host has read of late. SQLite keeps them, and reads each only once.
 */

enum { KEPT_PARENTS = CAPACITY(64, 4), KEPT_CHILDREN = CAPACITY(16384, 256), ANY_FILE = -1 };

struct parent {
    int32_t fd; /* ANY_FILE if it came from a write-ahead log, where `page` says nothing */
    uint32_t page;
    uint32_t page_bytes;
    uint32_t count;
    uint64_t start;       /* of its children, among all that were ever kept */
    uint32_t waited_for;  /* the place of the last child that waited, plus one */
    uint32_t waited_read; /* the number of that read */
};

struct parents {
    uint64_t kept;
    uint64_t children_kept;
    struct parent parents[KEPT_PARENTS];
    uint32_t children[KEPT_CHILDREN];
};

struct child {
    struct parent *parent; /* NULL if it is not known */
    uint32_t place;
};

static inline struct bytes parents_children(const struct parents *parents,
                                            const struct parent *parent)
{
    return ITEMS(parents->children, parent->start % KEPT_CHILDREN, parent->count);
}

_Static_assert((int)SQLITE_MOST_CHILDREN <= KEPT_CHILDREN, "any page fits");

/* Takes the read of an interior page. */
static void parents_add(struct parents *parents, const struct read_event *read,
                        struct bytes children)
{
    const uint32_t count = (uint32_t)(children.length / sizeof(uint32_t));
    const uint64_t room = KEPT_CHILDREN - parents->children_kept % KEPT_CHILDREN;
    const uint64_t start = parents->children_kept + (count > room ? room : 0);
    parents->children_kept = start + count;
    copy_bytes(ROOM(parents->children, start % KEPT_CHILDREN, count), children);
    parents->parents[parents->kept++ % KEPT_PARENTS] = (struct parent){
        .fd = read->offset % read->length ? ANY_FILE : read->file.fd,
        .page = (uint32_t)(read->offset / read->length),
        .page_bytes = (uint32_t)read->length,
        .count = count,
        .start = start,
    };
}

/* Where a page of the file being read is listed. The newest parent counts. */
static struct child parents_find(struct parents *parents, const struct read_event *read,
                                 uint32_t page)
{
    for (uint64_t age = 1; age <= least(parents->kept, KEPT_PARENTS); age++) {
        struct parent *parent = &AT(parents->parents, (parents->kept - age) % KEPT_PARENTS);
        if (parents->children_kept - parent->start > KEPT_CHILDREN)
            break;
        if ((parent->fd != read->file.fd && parent->fd != ANY_FILE) ||
            parent->page_bytes != read->length)
            continue;
        const uint32_t place = find_number(parents_children(parents, parent), 0, page);
        if (place != NOT_FOUND)
            return (struct child){parent, place};
    }
    return (struct child){0};
}

/* ------------------------------------------------------------
 * Predicts the pages of a SQLite scan from the interior pages above them.
 */

enum { SQLITE_SCANS = CAPACITY(4, 2) };

struct sqlite_scan {
    bool backward;
    uint32_t last_leaf;
    uint32_t last_read; /* its number, in the file's count */
    struct tree_walk walk;
};

struct sqlite {
    uint64_t tick;
    struct parents parents;
    uint32_t children[SQLITE_MOST_CHILDREN];
    uint8_t page[SQLITE_LARGEST_PAGE_BYTES];
    struct sqlite_scan scans[SQLITE_SCANS];
};

/*
 * A scan shows when the reader waits for two leaves that are neighbours in their parent. What is
 * left of that parent, and of each page above it, is then the way on. Lookups hardly ever do that.
 *
 * Whatever a writer or a write-ahead log has changed since shows as leaves that were not foretold,
 * and two of those start the scan anew.
 */

enum {
    WIDEST_STEP = 8,   /* from one leaf that waits to the next, over some that were cached */
    MOST_WORTH = 1024, /* in reads: how long a proven scan outlasts those that never began */
};

struct opening {
    struct sqlite *sqlite;
    struct sqlite_scan *scan;
};

static bool sqlite_recognises(struct bytes data)
{
    return sqlite_page_kind(data) != SQLITE_NO_TREE_PAGE || sqlite_page_is_first(data);
}

/* Keeps the read's page if it is an interior one. */
static enum sqlite_page_kind take_page(struct sqlite *sqlite, const struct read_event *read)
{
    if (read->data.length < read->length)
        return SQLITE_NO_TREE_PAGE;
    const enum sqlite_page_kind kind = sqlite_page_kind(read->data);
    const uint32_t count =
        kind == SQLITE_INTERIOR ? sqlite_page_children(read->data, &sqlite->children) : 0;
    if (count > 0)
        parents_add(&sqlite->parents, read, ITEMS(sqlite->children, 0, count));
    return kind;
}

static uint32_t child_at(struct bytes children, uint32_t place)
{
    return load32(children, place * sizeof(uint32_t));
}

/* Leaves out the first `skip` in the scan's direction. Returns whether there was room. */
static bool add_children(struct sqlite_scan *scan, uint32_t level, struct bytes children,
                         uint32_t skip)
{
    const uint32_t count = (uint32_t)(children.length / sizeof(uint32_t));
    for (uint32_t i = skip; i < count; i++)
        if (!tree_walk_add(&scan->walk, level,
                           child_at(children, scan->backward ? count - 1 - i : i), 0))
            return false;
    return true;
}

static bool open_interior(void *context, uint32_t level, struct walk_entry entry, struct bytes page)
{
    (void)entry;
    const struct opening *opening = context;
    const uint32_t count = sqlite_page_children(page, &opening->sqlite->children);
    add_children(opening->scan, level - 1, ITEMS(opening->sqlite->children, 0, count), 0);
    return count > 0;
}

static uint32_t turn_of(const struct sqlite_scan *scan, struct child child)
{
    return scan->backward ? child.parent->count - 1 - child.place : child.place;
}

/* The way on from a leaf, that leaf included. */
static void lay_out(struct sqlite *sqlite, struct sqlite_scan *scan, struct child child,
                    const struct read_event *read)
{
    tree_walk_drop_indirect_pages(&scan->walk);
    for (uint32_t level = LEAF_LEVEL; level < WALK_LEVELS && child.parent; level++) {
        const struct parent *parent = child.parent;
        if (level + 1 < WALK_LEVELS)
            scan->walk.levels[level + 1].fanout = parent->count;
        if (!add_children(scan, level, parents_children(&sqlite->parents, parent),
                          turn_of(scan, child) + (level > LEAF_LEVEL)) ||
            parent->fd == ANY_FILE)
            return;
        child = parents_find(&sqlite->parents, read, parent->page);
    }
}

static bool is_of_file(const struct sqlite_scan *scan, const struct read_event *read)
{
    return scan->walk.tick && scan->walk.tree.id == read->file.id &&
           scan->walk.tree.fd == read->file.fd && scan->walk.page_bytes == read->length;
}

/* A scan that has come to the end of what was known, and of which this leaf is the next. */
static struct sqlite_scan *resumed_scan(struct sqlite *sqlite, struct child child,
                                        const struct read_event *read)
{
    const struct bytes children = parents_children(&sqlite->parents, child.parent);
    FOR_EACH (scan, sqlite->scans) {
        if (!is_of_file(scan, read) || tree_walk_ahead(&scan->walk, LEAF_LEVEL) > 0)
            continue;
        if (turn_of(scan, child) == 0
                ? read->file_reads - scan->last_read <= WALK_LEVELS
                : child_at(children, scan->backward ? child.place + 1 : child.place - 1) ==
                      scan->last_leaf)
            return scan;
    }
    return NULL;
}

static uint64_t worth(const struct tree_walk *walk)
{
    return walk->tick ? walk->tick + least(walk->levels[LEAF_LEVEL].proofs, MOST_WORTH) : 0;
}

static struct sqlite_scan *new_scan(struct sqlite *sqlite, struct child child,
                                    const struct read_event *read)
{
    struct parent *parent = child.parent;
    const uint32_t before = parent->waited_for, reads = read->file_reads - parent->waited_read;
    parent->waited_for = child.place + 1;
    parent->waited_read = read->file_reads;
    const uint64_t step = distance(before, parent->waited_for);
    if (before == 0 || step == 0 || step > least(reads, WIDEST_STEP))
        return NULL;

    struct sqlite_scan *scan = &sqlite->scans[0];
    FOR_EACH (other, sqlite->scans)
        if (worth(&other->walk) < worth(&scan->walk))
            scan = other;
    tree_walk_begin(&scan->walk, &read->file, (uint32_t)read->length, 0);
    scan->walk.first_tick = ++sqlite->tick;
    scan->walk.levels[LEAF_LEVEL].proofs = 1;
    scan->backward = parent->waited_for < before;
    return scan;
}

static struct page_opener opener_for(struct opening *opening)
{
    return (struct page_opener){open_interior, opening, BUFFER_OF(opening->sqlite->page)};
}

/* Returns whether the page is one of this scan's. */
static bool follow(struct opening *opening, bool leaf, const struct question *question,
                   struct answer *answer)
{
    const struct read_event *read = question->read;
    const uint32_t page = (uint32_t)(read->offset / read->length);
    const uint32_t number = INDEX_OF(opening->scan, opening->sqlite->scans);
    struct tree_walk *walk = &opening->scan->walk;
    tree_walk_catch_up(walk, progress_of(question, number), question->read->now_ns);
    const struct walk_entry *entry =
        leaf ? tree_walk_follow(walk, LEAF_LEVEL, page, read)
             : tree_walk_follow_indirect_page(walk, page, read->data, read, opener_for(opening));
    if (!entry)
        return false;
    const struct walk_entry reached = *entry;
    opening->scan->last_leaf = leaf ? page : opening->scan->last_leaf;
    opening->scan->last_read = read->file_reads;
    walk->tick = ++opening->sqlite->tick;
    tree_walk_look_ahead(walk, question, progress_of(question, number), opener_for(opening));

    answer->stream = number;
    answer->generation = walk->first_tick;
    answer->predicted = tree_sequence_predict(walk, leaf ? LEAF_LEVEL : PARENT_LEVEL, &reached,
                                              &answer->prediction);
    answer->prediction.pattern = PATTERN_TREE;
    return true;
}

static void sqlite_predict(void *state, const struct question *question, struct answer *answer)
{
    struct sqlite *sqlite = state;
    const struct read_event *read = question->read;
    const enum sqlite_page_kind kind = take_page(sqlite, read);
    if (kind == SQLITE_NO_TREE_PAGE || read->offset % read->length != 0)
        return;
    FOR_EACH (scan, sqlite->scans)
        if (is_of_file(scan, read) &&
            follow(&(struct opening){sqlite, scan}, kind == SQLITE_LEAF, question, answer))
            return;
    if (kind != SQLITE_LEAF || !read->waited)
        return;

    const struct child child =
        parents_find(&sqlite->parents, read, (uint32_t)(read->offset / read->length));
    if (!child.parent)
        return;
    struct opening opening = {sqlite, resumed_scan(sqlite, child, read)};
    if (!opening.scan)
        opening.scan = new_scan(sqlite, child, read);
    if (!opening.scan)
        return;
    lay_out(sqlite, opening.scan, child, read);
    follow(&opening, true, question, answer);
}

static void sqlite_keep(void *state, const struct question *question)
{
    take_page(state, question->read);
}

static void sqlite_reset(void *state)
{
    struct sqlite *sqlite = state;
    sqlite->parents.kept = 0;
    for (uint32_t i = 0; i < SQLITE_SCANS; i++)
        sqlite->scans[i].walk.tick = 0;
}

static bool sqlite_is_on(const struct settings *settings)
{
    return settings->sqlite;
}

const struct source sqlite_source = {
    .is_enabled = sqlite_is_on,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct sqlite),
    .copies = 1,
    .predict = sqlite_predict,
    .recognises = sqlite_recognises,
    .keep = sqlite_keep,
    .reset = sqlite_reset,
};

_Static_assert((int)SQLITE_SCANS <= MAX_STREAMS, "each scan is a stream");
