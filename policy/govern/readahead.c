#include "policy/govern/readahead.h"

#define FIRST_WINDOW_BYTES (16 * KIB)
#define LARGEST_WINDOW_BYTES (64 * MIB)

enum { WINDOWS_UNDER_WAY = 2, FOLIO_GROWTH_TIMES = 4 };

static void open_window(struct readahead *model, uint64_t bytes,
                        const struct readahead_device *device)
{
    model->window_bytes =
        (uint32_t)least(bytes, least(device->largest_window, LARGEST_WINDOW_BYTES));
}

static uint64_t beside_work(struct readahead *model, uint64_t fetch_ns)
{
    const uint64_t wait_ns = excess(fetch_ns, model->work_ns);
    model->work_ns = 0;
    return wait_ns;
}

static uint64_t miss(struct readahead *model, struct extent pages, bool adjacent,
                     const struct readahead_device *device)
{
    const uint64_t bytes = pages.to - pages.from;
    open_window(model, adjacent ? most(2 * bytes, FIRST_WINDOW_BYTES) - bytes : 0, device);
    model->from = pages.from;
    model->to = pages.to + model->window_bytes;
    model->folio_bytes = PAGE_BYTES;
    model->work_ns = 0;
    return device->latency_ns +
           scale(excess(bytes, USUAL_READAHEAD_BYTES), SECOND, device->bytes_per_second);
}

/* The first window includes the read that opened it. A large read passes through several. */
static uint64_t read_on(struct readahead *model, struct extent pages,
                        const struct readahead_device *device)
{
    const uint64_t last_bytes =
        model->folio_bytes == PAGE_BYTES ? model->to - model->from : model->window_bytes;
    open_window(model, scale(last_bytes, 2, 1), device);
    const uint64_t windows = 1 + quotient(excess(pages.to, model->to), model->window_bytes);
    model->to += windows * model->window_bytes;
    model->folio_bytes =
        (uint32_t)least((uint64_t)model->folio_bytes * FOLIO_GROWTH_TIMES, model->window_bytes);
    const uint64_t window_ns = most(device->latency_ns / WINDOWS_UNDER_WAY,
                                    scale(model->window_bytes, SECOND, device->bytes_per_second));
    return beside_work(model, scale(window_ns, windows, 1));
}

uint64_t readahead_passed_over(const struct readahead *model, const struct read_event *read)
{
    if (read->host_depth > 1 || model->last_end < model->from)
        return 0;
    const uint64_t from = page_floor(read->offset);
    return excess(from >= model->from ? least(from, model->to) : model->to, model->last_end);
}

uint64_t readahead_follow(struct readahead *model, const struct read_event *read,
                          const struct readahead_device *device)
{
    const struct extent pages = {page_floor(read->offset),
                                 page_ceiling(read->offset + read->length)};
    const bool adjacent = excess(model->last_end, PAGE_BYTES) <= pages.from &&
                          pages.from <= model->last_end && !read->host_hints;
    model->work_ns += excess(read->now_ns, model->last_ns + read->duration_ns + read->hint_ns);
    model->last_ns = read->now_ns;
    model->last_end = pages.to;
    /* The host's own hints share the latency among them, and keep the kernel from reading ahead. */
    if (read->host_depth > 1)
        return beside_work(model, device->latency_ns / read->host_depth);

    const uint64_t window_from = model->to - model->window_bytes;
    if (model->window_bytes && pages.from >= model->from && pages.to > window_from &&
        pages.from < window_from + model->folio_bytes)
        return read_on(model, pages, device);
    return pages.from >= model->from && pages.to <= model->to
               ? 0
               : miss(model, pages, adjacent, device);
}
