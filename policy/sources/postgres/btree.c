/*
 * Decodes the pages of PostgreSQL's B-tree indexes, and guesses in which order their keys are
 * sorted.
 */

#include "policy/sources/postgres/btree.h"

/*
 * A leaf, in the byte order of the machine that wrote it:
 *
 *   | header | line pointers ->      free      <- items | left, right, level, flags, cycle |
 *   0        24             lower            upper    8176                              8192
 *
 * Line pointers are in key order. Unless the page is the rightmost, the first names the high key,
 * which points to no row. An item is a row pointer, a word of size and flags, and the key. From
 * version 13 it may be a posting list, whose first six bytes locate row pointers after the key.
 * In an internal page, an item has the block of a child where the row pointer would be.
 *
 * The page is the host's, and another thread may be writing to it. So each value that steers an
 * access is loaded once, and checked after loading.
 */

struct key {
    struct bytes bytes;
    uint32_t has_nulls; /* the bitmap of a null can look like the bytes of a zero */
};

struct item {
    struct key key;
    struct bytes row_pointers;
    uint32_t rows;
};

/* The high half comes first, whatever the byte order. */
static uint32_t load_block(struct bytes from, size_t row_pointer)
{
    const uint32_t halves = load32(from, row_pointer);
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? halves << 16 | halves >> 16 : halves;
}

static struct line_pointer load_line_pointer(struct bytes page, size_t at)
{
    const union {
        uint32_t word;
        struct line_pointer line;
    } loaded = {.word = load32(page, at)};
    return loaded.line;
}

#define HEADER_FIELD(name) offsetof(struct page_header, name)
#define SPECIAL_FIELD(name) (SPECIAL_START + offsetof(struct page_special, name))

static bool bounds_are_sound(uint32_t lower, uint32_t upper)
{
    return lower >= sizeof(struct page_header) && lower % sizeof(struct line_pointer) == 0 &&
           lower <= upper && upper <= SPECIAL_START;
}

static bool is_live(struct bytes page, bool leaf)
{
    return btree_page_possible(page) &&
           (load16(page, SPECIAL_FIELD(flags)) & ~PAGE_FLAGS_HARMLESS) == (leaf ? PAGE_LEAF : 0) &&
           load16(page, SPECIAL_FIELD(vacuum_cycle)) <= LAST_VACUUM_CYCLE &&
           (load32(page, SPECIAL_FIELD(level)) == 0) == leaf &&
           (load16(page, HEADER_FIELD(flags)) & ~HEADER_FLAGS_KNOWN) == 0 &&
           bounds_are_sound(load16(page, HEADER_FIELD(lower)), load16(page, HEADER_FIELD(upper)));
}

bool btree_page_is_leaf(struct bytes page)
{
    return is_live(page, true);
}

void btree_page_siblings(struct bytes page, uint32_t *left, uint32_t *right)
{
    *left = load32(page, SPECIAL_FIELD(left));
    *right = load32(page, SPECIAL_FIELD(right));
}

/* Goes through a page's items. */
struct cursor {
    struct bytes page;
    uint32_t at;
    uint32_t lower;
    uint32_t upper;
    uint32_t room; /* items that overlap run out of it, which bounds the work */
    enum dead_items dead;
    bool unsound;
};

static struct cursor first_item(struct bytes page, uint32_t right, enum dead_items dead)
{
    const uint32_t high_key = right != BTREE_NO_SIBLING ? sizeof(struct line_pointer) : 0;
    struct cursor cursor = {.page = page,
                            .dead = dead,
                            .at = (uint32_t)sizeof(struct page_header) + high_key,
                            .lower = load16(page, HEADER_FIELD(lower)),
                            .upper = load16(page, HEADER_FIELD(upper))};
    cursor.room = SPECIAL_START - cursor.upper;
    cursor.unsound = !bounds_are_sound(cursor.lower, cursor.upper) || cursor.at > cursor.lower;
    return cursor;
}

/* False at the end, or at what is unsound. */
static inline bool next_item(struct cursor *cursor, struct bytes *item)
{
    while (!cursor->unsound && cursor->at < cursor->lower) {
        const struct line_pointer line = load_line_pointer(cursor->page, cursor->at);
        const uint32_t start = line.start, bytes = line.bytes;
        cursor->at += sizeof line;
        if (line.state == LINE_DEAD && cursor->dead == DEAD_ITEMS_SKIPPED)
            continue;
        cursor->unsound = (line.state != LINE_NORMAL && line.state != LINE_DEAD) ||
                          start < cursor->upper || start + bytes > SPECIAL_START ||
                          bytes < ITEM_HEADER_BYTES || bytes > cursor->room;
        cursor->room -= bytes;
        if (!cursor->unsound)
            *item = bytes_part(cursor->page, start, bytes);
        return !cursor->unsound;
    }
    return false;
}

/* `stored` is at least an item's header. */
static bool parse_item(struct bytes stored, struct item *item)
{
    const uint32_t info = load16(stored, ITEM_INFO_FIELD);
    if ((info & INFO_SIZE) != stored.length)
        return false;

    size_t key_end = stored.length;
    item->row_pointers = stored;
    item->rows = 1;
    if (info & INFO_NO_ROW_POINTER) {
        const uint32_t count_and_flags = load16(stored, ROW_LINE_FIELD);
        key_end = load_block(stored, 0);
        item->rows = count_and_flags & POSTING_COUNT;
        if ((count_and_flags & ~(uint32_t)POSTING_COUNT) != POSTING_FLAG || item->rows < 2 ||
            key_end < ITEM_HEADER_BYTES || key_end > stored.length ||
            item->rows * ROW_POINTER_BYTES > stored.length - key_end)
            return false;
        item->row_pointers = bytes_part(stored, key_end, stored.length - key_end);
    }
    item->key = (struct key){bytes_part(stored, ITEM_HEADER_BYTES, key_end - ITEM_HEADER_BYTES),
                             info & INFO_HAS_NULLS};
    return key_end % ITEM_ALIGNMENT == 0;
}

static bool same_key(struct key a, struct key b)
{
    if (a.bytes.length != b.bytes.length || a.has_nulls != b.has_nulls)
        return false;
    for (uint32_t at = 0; at < a.bytes.length; at += ITEM_ALIGNMENT)
        if (load32(a.bytes, at) != load32(b.bytes, at))
            return false;
    return true;
}

/* Copies an item's row pointers to the leaf's rows from `first` on. */
static bool copy_rows(const struct item *item, struct btree_leaf *leaf, uint32_t first)
{
    if (item->rows > BTREE_MAX_ROWS - first)
        return false;
    for (uint32_t i = 0; i < item->rows; i++) {
        const uint32_t block = load_block(item->row_pointers, i * ROW_POINTER_BYTES);
        const uint16_t line = load16(item->row_pointers, i * ROW_POINTER_BYTES + ROW_LINE_FIELD);
        if (block == UINT32_MAX || line == 0 || line > MAX_HEAP_LINE)
            return false;
        leaf->blocks[first + i] = block;
        leaf->lines[first + i] = line;
        leaf->marks[first + i] = 0;
    }
    return true;
}

bool btree_page_decode(struct bytes page, enum dead_items dead, struct btree_leaf *leaf)
{
    leaf->rows = 0;
    if (!btree_page_is_leaf(page))
        return false;
    btree_page_siblings(page, &leaf->left, &leaf->right);
    struct cursor cursor = first_item(page, leaf->right, dead);
    uint32_t rows = 0;
    struct key key_before = {0};
    for (struct bytes stored; next_item(&cursor, &stored);) {
        struct item item;
        if (!parse_item(stored, &item) || !copy_rows(&item, leaf, rows))
            return false;
        const bool repeats = rows > 0 && same_key(item.key, key_before);
        leaf->marks[rows] = ROW_STARTS_ITEM | (repeats ? 0 : ROW_STARTS_KEY);
        key_before = item.key;
        rows += item.rows;
    }
    leaf->rows = cursor.unsound ? 0 : rows;
    return !cursor.unsound;
}

static void copy_key(struct key key, struct btree_key *copy)
{
    const size_t start = key.has_nulls ? NULLS_BYTES : 0;
    *copy = (struct btree_key){
        .is_null = key.has_nulls && (key.bytes.length < NULLS_BYTES || !(load8(key.bytes, 0) & 1))};
    for (size_t at = 0;
         !copy->is_null && at < BTREE_KEY_BYTES && start + at + ITEM_ALIGNMENT <= key.bytes.length;
         at += ITEM_ALIGNMENT)
        copy_from(ROOM(copy->bytes, at, ITEM_ALIGNMENT), key.bytes, start + at);
}

bool btree_page_decode_node(struct bytes page, enum dead_items dead, struct btree_node *node)
{
    node->items = 0;
    node->level = load32(page, SPECIAL_FIELD(level));
    if (!is_live(page, node->level == 0))
        return false;
    btree_page_siblings(page, &node->left, &node->right);
    struct cursor cursor = first_item(page, node->right, dead);
    uint32_t items = 0;
    for (struct bytes stored; next_item(&cursor, &stored); items++) {
        const uint32_t info = load16(stored, ITEM_INFO_FIELD);
        struct item item = {
            .key = {bytes_part(stored, ITEM_HEADER_BYTES, stored.length - ITEM_HEADER_BYTES),
                    info & INFO_HAS_NULLS}};
        if (items == BTREE_MAX_ITEMS || (node->level == 0 && !parse_item(stored, &item)))
            return false;
        node->children[items] = load_block(stored, 0);
        copy_key(item.key, &AT(node->keys, items));
        node->keys[items].starts_value =
            (info & INFO_NO_ROW_POINTER) && load16(stored, ROW_LINE_FIELD) == PIVOT_OF_ONE_COLUMN;
    }
    node->items = cursor.unsound ? 0 : items;
    return !cursor.unsound;
}

bool btree_page_decode_meta(struct bytes page, struct btree_root *root)
{
    struct meta meta;
    copy_from(BUFFER_OF(meta), page, sizeof(struct page_header));
    *root = meta.fast_root;
    return btree_page_possible(page) && (load16(page, SPECIAL_FIELD(flags)) & PAGE_META) &&
           meta.magic == META_MAGIC && root->block != 0;
}

key_value key_value_of_integer(int64_t integer)
{
    return (uint64_t)integer ^ UINT64_C(1) << 63;
}

key_value key_value_of_bytes(struct bytes bytes)
{
    uint64_t halves[2];
    copy_from(BUFFER_OF(halves), bytes, 0);
    for (uint32_t i = 0; i < 2 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__; i++)
        halves[i] = __builtin_bswap64(halves[i]);
    return (key_value)halves[0] << 64 | halves[1];
}

key_value key_value_of(const struct btree_key *key, enum key_order order)
{
    union {
        int64_t of_64;
        int32_t of_32;
        int16_t of_16;
    } integer;
    copy_from(BUFFER_OF(integer), BYTES_OF(key->bytes), 0);
    if (key->is_null)
        return ~(key_value)0;
    switch (order) {
    case ORDER_INT64:
        return key_value_of_integer(integer.of_64);
    case ORDER_INT32:
        return key_value_of_integer(integer.of_32);
    case ORDER_INT16:
        return key_value_of_integer(integer.of_16);
    case ORDER_BYTES:
        return key_value_of_bytes(BYTES_OF(key->bytes));
    default:
        return key_value_of_bytes(BYTES_OF(key->bytes))
               << 8; /* short text starts with its length */
    }
}

struct slope key_order_slope(const struct btree_node *node, enum key_order order)
{
    struct slope slope = {0};
    const uint32_t first = node->level > 0;
    key_value before = 0;
    for (uint32_t item = first; item < node->items; item++) {
        const key_value value = key_value_of(&AT(node->keys, item), order);
        slope.rises += item > first && value > before;
        slope.falls += item > first && value < before;
        before = value;
    }
    return slope;
}

uint32_t key_order_place(const struct btree_node *node, enum key_order order, uint32_t from,
                         key_value value)
{
    for (uint32_t to = node->items; from < to;) {
        const uint32_t middle = from + (to - from) / 2;
        if (key_value_of(&AT(node->keys, middle), order) < value)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

/* A promotion shows this late at most. */
#define ANSWER_LASTS_NS SECOND

/* A server works in its data directory. The last name is that of versions before 12. */
static bool is_under_way(const struct platform *platform)
{
    return platform->has_file(platform, "standby.signal") ||
           platform->has_file(platform, "recovery.signal") ||
           platform->has_file(platform, "recovery.conf");
}

enum dead_items recovery_dead_items(struct recovery *recovery, const struct question *question)
{
    if (!recovery->asked_ns ||
        distance(question->read->now_ns, recovery->asked_ns) > ANSWER_LASTS_NS)
        *recovery = (struct recovery){question->read->now_ns, is_under_way(question->platform)};
    return recovery->under_way ? DEAD_ITEMS_READ : DEAD_ITEMS_SKIPPED;
}
