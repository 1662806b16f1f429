/*
 * The source for the leaves of PostgreSQL's B-tree scans, and for the rows that those leaves name.
 *
 * The leaves of an index that has been in use lie all over its file, so their offsets show no
 * pattern. Their parents list them in order, however. This source reads the parents ahead of the
 * scan, in one of two ways: it descends for each key of an IN list, or it finds the parent of the
 * present leaf and goes along a range from there. ../tree.h keeps the levels of either walk.
 */

#include "include/checked.h"
#include "policy/sources/postgres/backend.h"
#include "policy/sources/postgres/btree.h"
#include "policy/sources/tree.h"

/* ------------------------------------------------------------
 * Descends an index for a batch of a scan's keys at once, level by level.
 */

enum { KEPT_KEYS = CAPACITY(1024, 32) };

/* Keys are numbered in the scan's order, from the first that it was seen to look for. */
struct key_descent {
    struct key_array array;
    bool backward;
    uint32_t orders; /* a bit for each that no page has contradicted */
    uint32_t origin; /* the place in the array of key 0 */
    uint32_t total;
    uint32_t copied;
    uint32_t current; /* the reader is done with those before */
    key_value keys[KEPT_KEYS];
};

/* Where in an array a scan is. */
struct key_position {
    uint32_t orders;
    uint32_t first; /* the keys that its leaf covers */
    uint32_t last;
};

/*
 * A page's note names the keys that lie under it: the low half of the first one's number, over
 * their count. In an internal page, an item's key is the least that its child may hold.
 */

enum {
    BATCH_KEYS = KEPT_KEYS / 4,
    REACH_KEYS = 16, /* whose leaves may have been in shared buffers; beyond, a match is chance */
    INTEGER_ORDERS = 1 << ORDER_INT64 | 1 << ORDER_INT32 | 1 << ORDER_INT16,
};

struct keys {
    uint32_t first;
    uint32_t end;
};

static uint32_t note_of(struct keys keys)
{
    return keys.end > keys.first ? keys.first << 16 | (keys.end - keys.first) : 0;
}

/* Less those that the reader is done with. */
static struct keys keys_of(const struct key_descent *descent, uint32_t note)
{
    const uint32_t first = descent->copied - (uint16_t)(descent->copied - (note >> 16));
    const uint32_t end = (uint32_t)least(first + (uint64_t)(uint16_t)note, descent->copied);
    return (struct keys){(uint32_t)least(most(first, descent->current), end), end};
}

static key_value key_at(const struct key_descent *descent, uint32_t number)
{
    return descent->keys[number % KEPT_KEYS];
}

static enum key_order first_order(uint32_t orders)
{
    return (enum key_order)__builtin_ctz(orders | 1U << ORDER_TEXT);
}

static uint32_t orders_that_fit(const struct btree_node *node, uint32_t orders)
{
    while (orders && key_order_slope(node, first_order(orders)).falls > 0)
        orders &= orders - 1;
    return orders;
}

static key_value highest_of(const struct btree_node *leaf, enum key_order order)
{
    return key_value_of(&AT(leaf->keys, leaf->items - 1), order);
}

/* False unless the leaf's keys are in a plain order, and some key of the array is among them. */
static bool key_descent_locate(struct host_memory *memory, const struct key_array *array,
                               const struct btree_node *leaf, struct key_position *position)
{
    uint32_t orders = array->by_reference ? 1 << ORDER_BYTES : INTEGER_ORDERS;
    for (; leaf->items > 0 && (orders = orders_that_fit(leaf, orders)); orders &= orders - 1) {
        const enum key_order order = first_order(orders);
        const key_value highest = highest_of(leaf, order);
        const uint32_t first = key_array_place(memory, array, key_value_of(&leaf->keys[0], order));
        const uint32_t end = key_array_place(memory, array, highest + (highest + 1 != 0));
        if (first < end) {
            *position = (struct key_position){orders, first, end - 1};
            return true;
        }
    }
    return false;
}

/* The first keys may have had their leaves in shared buffers. Then the next leaf will tell. */
static bool goes_backward(const struct key_descent *descent, const struct key_array *array,
                          struct key_position position)
{
    if (position.first == 0 || array->for_bitmap)
        return false;
    if (position.last == array->count - 1)
        return true;
    return descent->array.address == array->address && descent->array.count == array->count &&
           position.last < (descent->backward ? descent->origin - descent->current
                                              : descent->origin + descent->current);
}

static void key_descent_begin(struct key_descent *descent, const struct key_array *array,
                              struct key_position position)
{
    descent->backward = goes_backward(descent, array, position);
    descent->array = *array;
    descent->orders = position.orders;
    descent->origin = descent->backward ? position.last : position.first;
    descent->total = descent->backward ? position.last + 1 : array->count - position.first;
    descent->copied = descent->current = 0;
}

static bool key_descent_wants_keys(const struct key_descent *descent)
{
    return descent->copied < descent->total && descent->orders &&
           descent->copied - descent->current < KEPT_KEYS / 2;
}

/* Copies the next batch. Returns the note with which to start for it at the top; 0 for none. */
static uint32_t key_descent_copy_keys(struct key_descent *descent, struct host_memory *memory)
{
    const uint32_t first = descent->copied,
                   end = (uint32_t)least(first + BATCH_KEYS, descent->total);
    /* The last key is copied again, to see that the array is still the same. */
    for (uint32_t number = (uint32_t)excess(first, 1); number < end; number++) {
        const uint32_t place =
            descent->backward ? descent->origin - number : descent->origin + number;
        key_value key;
        if (!key_array_read(memory, &descent->array, place, &key))
            break;
        if (number < first ? key != key_at(descent, number)
                           : number > 0 && (key < key_at(descent, number - 1)) != descent->backward)
            break;
        descent->keys[number % KEPT_KEYS] = key;
        descent->copied = number + 1;
        INVARIANT(descent->copied - descent->current <= KEPT_KEYS);
    }
    if (descent->copied == first)
        descent->total = first;
    return note_of((struct keys){first, descent->copied});
}

/* The note for a leaf that covers one of the next few keys; 0 if it does not. */
static uint32_t key_descent_note_for(const struct key_descent *descent,
                                     const struct btree_node *leaf)
{
    if (leaf->items == 0 || !descent->orders)
        return 0;
    const enum key_order order = first_order(descent->orders);
    const key_value lowest = key_value_of(&leaf->keys[0], order), highest = highest_of(leaf, order);
    struct keys keys = {descent->current, descent->current};
    for (; keys.end < descent->copied && keys.first < descent->current + REACH_KEYS; keys.end++) {
        const key_value key = key_at(descent, keys.end);
        if (descent->backward ? key < lowest : key > highest)
            break;
        if (key < lowest || key > highest)
            keys.first = keys.end + 1;
    }
    return note_of(keys);
}

/*
 * Says that the reader has come to the leaf with this note. The last key's rows may go on in the
 * next leaf.
 */
static void key_descent_pass(struct key_descent *descent, uint32_t note)
{
    descent->current = (uint32_t)most(descent->current, excess(keys_of(descent, note).end, 1));
}

static bool add_child(struct tree_walk *walk, const struct btree_node *node, uint32_t item,
                      struct keys keys)
{
    const struct walk_level *below = &AT(walk->levels, node->level);
    /* The reader may have come to this leaf before the descent did. */
    const bool is_last =
        node->level == LEAF_LEVEL && below->count > 0 &&
        walk_entry_at(walk, LEAF_LEVEL, below->count - 1)->page == node->children[item];
    return is_last || tree_walk_add(walk, node->level, node->children[item], note_of(keys));
}

/* Adds the children in which the note's keys lie. Returns whether there were any. */
static bool key_descent_open(struct key_descent *descent, struct tree_walk *walk,
                             const struct btree_node *node, uint32_t note)
{
    descent->orders = orders_that_fit(node, descent->orders);
    if (!descent->orders || node->items == 0)
        return false;
    const enum key_order order = first_order(descent->orders);
    const struct keys keys = keys_of(descent, note);
    struct keys under = {keys.first, keys.first};
    uint32_t child = 0, added = 0;
    for (uint32_t number = keys.first; number < keys.end; number++) {
        /* Rows with one key can span several children. */
        const key_value key = key_at(descent, number);
        const uint32_t before = key_order_place(node, order, 1, key) - 1;
        const uint32_t high = (uint32_t)most(key_order_place(node, order, 1, key + 1) - 1, before);
        const uint32_t low = before + (high > before && node->keys[before + 1].starts_value);
        for (uint32_t turn = 0; turn <= high - low; turn++) {
            const uint32_t item = descent->backward ? high - turn : low + turn;
            if (item != child && under.end > under.first) {
                if (added++ == BTREE_MAX_ITEMS || !add_child(walk, node, child, under))
                    return true;
                under.first = number;
            }
            child = item;
            under.end = number + 1;
        }
    }
    if (under.end > under.first)
        add_child(walk, node, child, under);
    return true;
}

/* Marks the leaf's items that hold a key from the note's first on. */
static void key_descent_match(const struct key_descent *descent, const struct btree_node *leaf,
                              uint32_t note, bool (*matches)[BTREE_MAX_ITEMS])
{
    const enum key_order order = first_order(descent->orders);
    uint32_t number = keys_of(descent, note).first;
    for (uint32_t turn = 0; turn < leaf->items; turn++) {
        const uint32_t item = descent->backward ? leaf->items - 1 - turn : turn;
        const key_value value = key_value_of(&AT(leaf->keys, item), order);
        while (number < descent->copied && (descent->backward ? key_at(descent, number) > value
                                                              : key_at(descent, number) < value))
            number++;
        AT(*matches, item) = number < descent->copied && key_at(descent, number) == value;
    }
}

/* ------------------------------------------------------------
 * Finds the parent of the leaf that a scan is reading, and lists the leaves that follow.
 */

struct parent_search {
    bool found;
    struct btree_key key; /* of some leaf that the scan has read */
    struct slope slopes[KEY_ORDERS];
};

/*
 * A leaf does not name its parent, and the type of the keys is not known. So the children of each
 * page are tried outward from where the leaf's key would lie in the order that fits the pages best.
 * A wrong guess only makes the search longer: the parent is the page that lists the leaf. From
 * there on, parents follow by their sibling links.
 */

static void add_slopes(struct parent_search *search, const struct btree_node *node)
{
    for (enum key_order order = 0; order < KEY_ORDERS; order++) {
        const struct slope slope = key_order_slope(node, order);
        search->slopes[order].rises += slope.rises;
        search->slopes[order].falls += slope.falls;
    }
}

static void parent_search_begin(struct parent_search *search, const struct btree_node *leaf)
{
    *search = (struct parent_search){0};
    if (leaf->items > 0)
        search->key = leaf->keys[leaf->items / 2];
    add_slopes(search, leaf);
}

static uint64_t disorder(struct slope slope)
{
    return slope.rises + slope.falls ? least(slope.rises, slope.falls) : UINT32_MAX;
}

static uint32_t likeliest_child(const struct parent_search *search, const struct btree_node *node)
{
    enum key_order best = 0;
    for (enum key_order order = 1; order < KEY_ORDERS; order++)
        if (disorder(search->slopes[order]) < disorder(search->slopes[best]))
            best = order;
    const bool descending = search->slopes[best].falls > search->slopes[best].rises;
    const key_value sought = key_value_of(&search->key, best);
    uint32_t before = 0;
    for (uint32_t item = 1; item < node->items; item++) {
        const key_value value = key_value_of(&AT(node->keys, item), best);
        before += descending ? value >= sought : value <= sought;
    }
    return before;
}

static void add_candidates(struct parent_search *search, struct tree_walk *walk,
                           const struct btree_node *node)
{
    add_slopes(search, node);
    const uint32_t guess = likeliest_child(search, node);
    for (uint32_t turn = 0; turn < 2 * node->items; turn++) {
        const uint32_t item = turn % 2 ? guess + (turn + 1) / 2 : guess - turn / 2;
        if (item < node->items && !tree_walk_add(walk, node->level, node->children[item], 0))
            return;
    }
}

/* Opens an internal page while the scan is at `leaf`. Returns whether the page was of use. */
static bool parent_search_open(struct parent_search *search, struct tree_walk *walk,
                               const struct btree_node *node, uint32_t leaf, bool backward)
{
    if (node->level > 1) {
        add_candidates(search, walk, node);
        return true;
    }
    uint32_t turn = 0;
    if (!search->found) {
        const uint32_t place = find_number(ITEMS(node->children, 0, node->items), 0, leaf);
        if (place == NOT_FOUND)
            return false;
        search->found = true;
        walk->fruitless = 0;
        tree_walk_drop_indirect_pages(walk);
        turn = backward ? node->items - place : place + 1;
    }
    for (; turn < node->items; turn++)
        if (!tree_walk_add(walk, LEAF_LEVEL,
                           node->children[backward ? node->items - 1 - turn : turn], 0))
            return true;
    const uint32_t sibling = backward ? node->left : node->right;
    if (sibling != BTREE_NO_SIBLING)
        tree_walk_add(walk, PARENT_LEVEL, sibling, 0);
    return node->items > 0;
}

/* ------------------------------------------------------------
 * One scan's way through an index: along a range of leaves, or from key to key.
 */

/* Every descent starts at the index's first page, which names the root. */
enum { META_LEVEL = WALK_LEVELS - 1 };

struct walk_scratch {
    enum dead_items dead_items;
    struct btree_node node;
    struct btree_leaf leaf;
    bool matches[BTREE_MAX_ITEMS];
    uint16_t first_rows[BTREE_MAX_ITEMS + 1];
    uint8_t page[PG_PAGE_BYTES];
};

struct index_walk {
    bool by_keys;
    bool backward;
    bool reads_rows; /* between its leaves */
    uint32_t leaf;   /* that it read last */
    uint32_t strays; /* leaves in a row that the walk did not foretell */
    uint32_t last_row;
    uint32_t descents; /* of late: rows that lay below the one before, less those above */
    uint64_t precedent_pages;
    struct walk_scratch *scratch;
    struct parent_search search;
    struct key_descent keys;
    struct tree_walk walk;
};

enum {
    DENSITY_TO_FOLLOW_ROWS = CERTAIN * 2 / 3,
    DENSITY_TO_LEAVE_ROWS = CERTAIN / 2,
    MOST_STRAYS = 2,
};

static bool open_meta(struct index_walk *index, uint32_t note, struct bytes page)
{
    struct btree_root root;
    return btree_page_decode_meta(page, &root) && root.level > 0 &&
           root.level < META_LEVEL - LEAF_LEVEL &&
           tree_walk_add(&index->walk, LEAF_LEVEL + root.level, root.block, note);
}

/* Versions differ in the order in which a backward scan takes a posting list. */
enum { DESCENTS_REMEMBERED = 16 };

static void note_order(struct index_walk *index, uint32_t block)
{
    index->descents =
        (uint32_t)(block < index->last_row ? least(index->descents + 1, DESCENTS_REMEMBERED)
                                           : excess(index->descents, 1));
    index->last_row = block;
}

static uint32_t find_first_rows(struct walk_scratch *scratch)
{
    uint32_t items = 0;
    for (uint32_t row = 0; row < scratch->leaf.rows && items < BTREE_MAX_ITEMS; row++)
        if (scratch->leaf.marks[row] & ROW_STARTS_ITEM)
            scratch->first_rows[items++] = (uint16_t)row;
    scratch->first_rows[items] = (uint16_t)scratch->leaf.rows;
    return items;
}

static bool open_leaf(struct index_walk *index, uint32_t note, struct bytes page)
{
    struct walk_scratch *scratch = index->scratch;
    if (!btree_page_decode(page, scratch->dead_items, &scratch->leaf))
        return false;
    const uint32_t items = find_first_rows(scratch);
    if (index->by_keys) {
        if (!btree_page_decode_node(page, scratch->dead_items, &scratch->node) ||
            scratch->node.items != items)
            return false;
        key_descent_match(&index->keys, &scratch->node, note, &scratch->matches);
    }
    const bool descending = index->backward && index->descents > DESCENTS_REMEMBERED / 2;
    uint32_t last_block = UINT32_MAX;
    for (uint32_t turn = 0; turn < items; turn++) {
        const uint32_t item = index->backward ? items - 1 - turn : turn;
        if (index->by_keys && !scratch->matches[item])
            continue;
        const uint32_t first = scratch->first_rows[item], end = scratch->first_rows[item + 1];
        for (uint32_t i = 0; i < end - first; i++) {
            const uint32_t block = scratch->leaf.blocks[descending ? end - 1 - i : first + i];
            if (block != last_block && !tree_walk_add(&index->walk, ROW_LEVEL, block, 0))
                return true;
            last_block = block;
        }
    }
    return true;
}

static bool open_page(void *context, uint32_t level, struct walk_entry entry, struct bytes page)
{
    struct index_walk *index = context;
    struct btree_node *node = &index->scratch->node;
    if (level == META_LEVEL)
        return open_meta(index, entry.note, page);
    if (level == LEAF_LEVEL)
        return !index->reads_rows || open_leaf(index, entry.note, page);
    if (!btree_page_decode_node(page, index->scratch->dead_items, node) ||
        node->level != level - LEAF_LEVEL)
        return false;
    return index->by_keys ? key_descent_open(&index->keys, &index->walk, node, entry.note)
                          : parent_search_open(&index->search, &index->walk, node, index->leaf,
                                               index->backward);
}

static struct page_opener index_walk_opener(struct index_walk *index)
{
    return (struct page_opener){open_page, index, BUFFER_OF(index->scratch->page)};
}

static bool rows_are_worth(const struct tree_walk *walk, uint64_t density)
{
    return tree_sequence_density(walk, ROW_LEVEL) >= density &&
           !tree_sequence_is_in_file_order(walk, ROW_LEVEL);
}

/* Takes the read of a table's block. Returns its entry if a leaf has named it. */
static const struct walk_entry *index_walk_follow_row(struct index_walk *index, uint32_t block,
                                                      const struct read_event *read,
                                                      const struct progress *progress)
{
    struct tree_walk *walk = &index->walk;
    const bool same_table = walk->rows.series == read->file.series;
    if (!same_table && walk->floor == ROW_LEVEL)
        return NULL;
    if (same_table && index->backward)
        note_order(index, block);
    const struct walk_entry *entry = tree_walk_follow(walk, ROW_LEVEL, block, read);
    if (!entry)
        return NULL;
    walk->rows = read->file;
    /* Within one leaf of a range, the backend's own list does better. */
    const bool sees_farther = index->by_keys || tree_walk_ahead(walk, LEAF_LEVEL) > 0;
    if (walk->floor == LEAF_LEVEL && read->waited && sees_farther &&
        rows_are_worth(walk, DENSITY_TO_FOLLOW_ROWS)) {
        tree_walk_catch_up(walk, progress, read->now_ns);
        tree_walk_set_floor(walk, ROW_LEVEL, progress);
    }
    return entry;
}

/* Goes back to the leaves if their rows are not worth following. */
static void index_walk_review_rows(struct index_walk *index, const struct progress *progress)
{
    if (index->walk.floor == ROW_LEVEL && !rows_are_worth(&index->walk, DENSITY_TO_LEAVE_ROWS))
        tree_walk_set_floor(&index->walk, LEAF_LEVEL, progress);
}

/* As tree_sequence_predict(). */
static bool index_walk_predict(const struct index_walk *index, uint32_t level,
                               const struct walk_entry *entry, struct prediction *prediction)
{
    if (index->strays >= MOST_STRAYS || index->walk.blind ||
        !tree_sequence_predict(&index->walk, level, entry, prediction))
        return false;
    prediction->pattern = index->by_keys ? PATTERN_KEYS : PATTERN_LEAVES;
    prediction->from_host_memory = index->by_keys;
    prediction->precedent.shortest_bytes = index->precedent_pages * PG_PAGE_BYTES;
    if (index->by_keys && index->keys.array.for_bitmap)
        prediction->evidence.basis = BASIS_GATHERED_LIST;
    return true;
}

/* ------------------------------------------------------------
 * Predicts the leaves of PostgreSQL's B-tree scans, and their rows, from the pages above them.
 */

enum { INDEX_WALKS = CAPACITY(4, 2), REMEMBERED_INDEXES = 16 };

/* The newest leaf that was read of an index. */
struct last_leaf {
    uint64_t series;
    uint64_t table_reads; /* by then */
    uint32_t block;
    uint32_t left;
    uint32_t right;
};

struct walk_set {
    uint64_t tick;
    uint64_t table_reads;
    uint64_t blind_device; /* plus one: the last on which no page could be copied */
    struct last_leaf last_leaves[REMEMBERED_INDEXES];
    struct list_search search;
    struct recovery recovery;
    struct walk_scratch scratch;
    struct index_walk indexes[INDEX_WALKS];
};

/*
 * A walk begins at a leaf that waits: by keys if the backend has a list of them that the leaf
 * covers, or along a range if a sibling link has led far through the file. The descent takes a few
 * reads to overtake the reader, and until then each leaf that fits is added as it comes.
 */

enum { STRAYS_TO_BEGIN_ANEW = 3, META_BLOCK = 0 };

/* One read of a leaf. */
struct visit {
    struct walk_set *set;
    const struct question *question;
    struct bytes page;
    uint32_t block;
    struct index_walk *index; /* NULL until there is one */
};

static bool decode_leaf(const struct visit *visit)
{
    struct walk_scratch *scratch = &visit->set->scratch;
    return btree_page_decode_node(visit->page, scratch->dead_items, &scratch->node);
}

static const struct progress *progress_of_walk(const struct walk_set *set,
                                               const struct index_walk *index,
                                               const struct question *question)
{
    return progress_of(question, INDEX_OF(index, set->indexes));
}

static struct index_walk *walk_of(struct walk_set *set, const struct question *question)
{
    FOR_EACH (index, set->indexes)
        if (index->walk.tick && index->walk.tree.series == question->read->file.series) {
            index->walk.tree = question->read->file;
            tree_walk_catch_up(&index->walk, progress_of_walk(set, index, question),
                               question->read->now_ns);
            return index;
        }
    return NULL;
}

static bool has_keys_left(const struct index_walk *index)
{
    return index->by_keys && index->keys.current + 1 < index->keys.total;
}

static void begin(struct visit *visit, bool by_keys)
{
    struct walk_set *set = visit->set;
    struct index_walk *index = visit->index;
    if (!index) {
        index = &set->indexes[0];
        FOR_EACH (other, set->indexes)
            index = other->walk.tick < index->walk.tick ? other : index;
        index->walk.first_tick = ++set->tick;
        index->by_keys = false;
        index->keys.array.count = 0;
    }
    const bool finished = index->by_keys && index->strays == 0 && !has_keys_left(index);
    index->precedent_pages = by_keys && finished ? index->walk.levels[index->walk.floor].proofs : 0;
    index->by_keys = by_keys;
    index->strays = 0;
    index->scratch = &set->scratch;
    tree_walk_begin(&index->walk, &visit->question->read->file, PG_PAGE_BYTES, PG_SEGMENT_BLOCKS);
    visit->index = index;
}

/* Returns NULL, and counts a stray, if the walk has foretold other leaves in this one's place. */
static const struct walk_entry *add_unforetold(struct visit *visit, uint32_t note)
{
    struct index_walk *index = visit->index;
    if (tree_walk_ahead(&index->walk, LEAF_LEVEL) > 0) {
        index->strays++;
        return NULL;
    }
    tree_walk_add(&index->walk, LEAF_LEVEL, visit->block, note);
    return tree_walk_follow(&index->walk, LEAF_LEVEL, visit->block, visit->question->read);
}

static void copy_keys(struct index_walk *index, struct host_memory *memory)
{
    const uint32_t note = key_descent_copy_keys(&index->keys, memory);
    if (note)
        tree_walk_add(&index->walk, META_LEVEL, META_BLOCK, note);
}

static bool begin_at_array(struct host_memory *memory, uint64_t address, void *context)
{
    struct visit *visit = context;
    struct btree_node *leaf = &visit->set->scratch.node;
    struct key_array array;
    struct key_position position;
    if (!key_array_find(memory, address, &array))
        return false;
    if (array.count == 0 || !decode_leaf(visit) ||
        !key_descent_locate(memory, &array, leaf, &position)) {
        list_search_was_in_vain(&visit->set->search, visit->question->read);
        return true;
    }
    begin(visit, true);
    key_descent_begin(&visit->index->keys, &array, position);
    visit->index->backward = visit->index->keys.backward;
    visit->index->reads_rows = !array.for_bitmap && !array.index_only;
    copy_keys(visit->index, memory);
    return true;
}

/* The note of the keys that the leaf covers, if it is one of a scan by keys; or else 0. */
static uint32_t keys_in_leaf(struct visit *visit)
{
    const struct question *question = visit->question;
    struct btree_node *leaf = &visit->set->scratch.node;
    const struct index_walk *index = visit->index;
    if (index && index->by_keys && decode_leaf(visit)) {
        const uint32_t note = key_descent_note_for(&index->keys, leaf);
        if (note)
            return note;
    }
    const uint64_t sequence = index ? index->walk.sequence : 0;
    if (!question->knows_host ||
        !list_search_run(&visit->set->search, question->platform, question->read,
                         (struct scan_finder){begin_at_array, visit}) ||
        !visit->index || (visit->index == index && index->walk.sequence == sequence))
        return 0;
    return key_descent_note_for(&visit->index->keys, leaf);
}

static bool is_far_sibling(const struct visit *visit, const struct last_leaf *last)
{
    return visit->question->read->waited &&
           !tree_sequence_are_near(PG_PAGE_BYTES, visit->block, last->block);
}

/* Returns whether the leaf is one of a range. A scan by keys may step to a sibling too. */
static bool go_along_range(struct visit *visit, const struct last_leaf *last)
{
    const bool backward = visit->block == last->left;
    if (last->series != visit->question->read->file.series ||
        (!backward && visit->block != last->right))
        return false;
    struct index_walk *index = visit->index;
    const bool goes_on = index && index->leaf == last->block &&
                         index->strays < STRAYS_TO_BEGIN_ANEW &&
                         (index->by_keys ? has_keys_left(index) : index->backward == backward);
    if (!goes_on && !is_far_sibling(visit, last))
        return false;
    if (!goes_on) {
        begin(visit, false);
        index = visit->index;
        index->backward = backward;
        index->walk.levels[LEAF_LEVEL].proofs = 1;
    }
    struct btree_node *leaf = &visit->set->scratch.node;
    if (!index->by_keys && tree_walk_ahead(&index->walk, LEAF_LEVEL) == 0 &&
        !tree_walk_has_indirect_pages(&index->walk) && is_far_sibling(visit, last) &&
        decode_leaf(visit)) {
        parent_search_begin(&index->search, leaf);
        tree_walk_add(&index->walk, META_LEVEL, META_BLOCK, 0);
    }
    return true;
}

static void give_answer(struct walk_set *set, struct index_walk *index, uint32_t level,
                        const struct walk_entry *entry, struct answer *answer)
{
    index->walk.tick = ++set->tick;
    answer->stream = INDEX_OF(index, set->indexes);
    answer->generation = index->walk.first_tick;
    answer->predicted = index_walk_predict(index, level, entry, &answer->prediction);
    answer->takes_over = answer->predicted && index->walk.floor == ROW_LEVEL;
}

/* Takes the chance that a read of the index gives. */
static void look_ahead(struct walk_set *set, struct index_walk *index,
                       const struct question *question)
{
    if (index->by_keys && key_descent_wants_keys(&index->keys) && !index->walk.blind) {
        copy_keys(index, list_search_open(&set->search, question->platform));
        host_memory_close(&set->search.memory);
    }
    tree_walk_look_ahead(&index->walk, question, progress_of_walk(set, index, question),
                         index_walk_opener(index));
    if (index->walk.blind)
        set->blind_device = question->read->file.device + 1;
}

static void follow_leaf(struct visit *visit, const struct last_leaf *last, struct answer *answer)
{
    struct walk_set *set = visit->set;
    const struct question *question = visit->question;
    const struct walk_entry *entry =
        visit->index
            ? tree_walk_follow(&visit->index->walk, LEAF_LEVEL, visit->block, question->read)
            : NULL;
    if (entry) {
        visit->index->strays = 0;
    } else {
        const uint32_t note = keys_in_leaf(visit);
        if (!note && !go_along_range(visit, last))
            return;
        entry = add_unforetold(visit, note);
        if (!entry && note)
            key_descent_pass(&visit->index->keys, note);
    }
    struct index_walk *index = visit->index;
    const struct walk_entry reached = entry ? *entry : (struct walk_entry){0};
    index->leaf = visit->block;
    if (!index->by_keys)
        index->reads_rows = index->walk.floor == ROW_LEVEL || set->table_reads != last->table_reads;
    if (entry)
        tree_walk_open_reached(&index->walk, LEAF_LEVEL, visit->page, index_walk_opener(index));
    if (entry && index->by_keys)
        key_descent_pass(&index->keys, reached.note);
    index_walk_review_rows(index, progress_of_walk(set, index, question));
    look_ahead(set, index, question);
    give_answer(set, index, LEAF_LEVEL, entry ? &reached : NULL, answer);
}

/* A descent by the host is a chance to get on with ours, even if ours has yet to come this far. */
static void follow_internal(const struct visit *visit, struct answer *answer)
{
    struct index_walk *index = visit->index;
    if (!index || !has_keys_left(index))
        return;
    const struct walk_entry *entry = tree_walk_follow_indirect_page(
        &index->walk, visit->block, visit->page, visit->question->read, index_walk_opener(index));
    const struct walk_entry reached = entry ? *entry : (struct walk_entry){0};
    look_ahead(visit->set, index, visit->question);
    give_answer(visit->set, index, PARENT_LEVEL, &reached, answer);
}

static void follow_row(struct walk_set *set, uint32_t block, const struct question *question,
                       struct answer *answer)
{
    set->table_reads++;
    if (!set->tick)
        return;
    FOR_EACH (index, set->indexes) {
        const struct walk_entry *entry =
            index->walk.tick ? index_walk_follow_row(index, block, question->read,
                                                     progress_of_walk(set, index, question))
                             : NULL;
        if (entry && index->walk.floor == ROW_LEVEL) {
            tree_walk_catch_up(&index->walk, progress_of_walk(set, index, question),
                               question->read->now_ns);
            give_answer(set, index, ROW_LEVEL, entry, answer);
            return;
        }
    }
}

static void walk_set_predict(void *state, const struct question *question, struct answer *answer)
{
    struct walk_set *set = state;
    const struct read_event *read = question->read;
    struct heap_blocks blocks;
    if (read->length != PG_PAGE_BYTES || read->offset % PG_PAGE_BYTES != 0 ||
        read->data.length < PG_PAGE_BYTES || !heap_blocks_of(read, &blocks))
        return;
    const struct bytes page = read->data;
    if (page_has_special(page, 0))
        follow_row(set, blocks.first, question, answer);
    if (!btree_page_possible(page) || set->blind_device == read->file.device + 1)
        return;

    set->scratch.dead_items = recovery_dead_items(&set->recovery, question);
    struct visit visit = {set, question, page, blocks.first, walk_of(set, question)};
    if (!btree_page_is_leaf(page)) {
        follow_internal(&visit, answer);
        return;
    }
    struct last_leaf *last = &AT(set->last_leaves, read->file.series % REMEMBERED_INDEXES);
    follow_leaf(&visit, last, answer);
    *last = (struct last_leaf){read->file.series, set->table_reads, blocks.first, 0, 0};
    btree_page_siblings(page, &last->left, &last->right);
}

static void walk_set_reset(void *state)
{
    struct walk_set *set = state;
    for (uint32_t i = 0; i < INDEX_WALKS; i++)
        set->indexes[i].walk.tick = 0;
}

const struct source postgres_walks_source = {
    .is_enabled = postgres_is_on,
    .state_kind = STATE_TRUSTED,
    .state_bytes = sizeof(struct walk_set),
    .copies = 1,
    .predict = walk_set_predict,
    .recognises = postgres_recognises,
    .knows_host = postgres_knows_host,
    .reset = walk_set_reset,
};

_Static_assert((int)INDEX_WALKS <= MAX_STREAMS, "each walk is a stream");
