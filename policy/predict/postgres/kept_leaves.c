#include "policy/predict/postgres/kept_leaves.h"

static void decode(struct kept_leaves *kept, uint32_t slot, struct index_set *set,
                   const struct question *question)
{
    struct kept_leaf *leaf = &kept->leaves[slot];
    const struct leaf_read read = {kept->pages[slot], leaf->fd, leaf->offset, leaf->starts_scan};
    leaf->undecoded = false;
    index_set_add_leaf(set, &read, question);
}

static uint32_t slot_for(const struct kept_leaves *kept, const struct read_event *read)
{
    uint32_t oldest = 0;
    for (uint32_t slot = 0; slot < KEPT_LEAVES; slot++) {
        if (kept->leaves[slot].fd == read->file.fd)
            return slot;
        if (read->thread_reads - kept->leaves[slot].thread_reads >
            read->thread_reads - kept->leaves[oldest].thread_reads)
            oldest = slot;
    }
    return oldest;
}

void kept_leaves_add(struct kept_leaves *kept, struct index_set *set, const uint8_t *page,
                     const struct question *question)
{
    const struct read_event *read = question->read;
    const uint32_t slot = slot_for(kept, read);
    struct kept_leaf *leaf = &kept->leaves[slot];
    const bool unbroken =
        leaf->undecoded && leaf->fd == read->file.fd &&
        read->file_reads - leaf->file_reads == read->thread_reads - leaf->thread_reads;
    if (unbroken)
        decode(kept, slot, set, question);
    memcpy(kept->pages[slot], page, PG_PAGE_BYTES);
    *leaf = (struct kept_leaf){
        true, !unbroken, read->file.fd, read->file_reads, read->thread_reads, read->offset};
}

void kept_leaves_decode(struct kept_leaves *kept, struct index_set *set,
                        const struct question *question)
{
    for (uint32_t slot = 0; slot < KEPT_LEAVES; slot++)
        if (kept->leaves[slot].undecoded)
            decode(kept, slot, set, question);
}
