/*
 * The library's checks of itself, and memory whose bounds are checked in the release build.
 *
 * The library runs inside somebody else's process, so a stray write of ours would damage their
 * data. The policy's accesses to arrays and buffers are therefore checked, and a failed check
 * switches the library off instead of going on. docs/safety.md has the design.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Each program has its own. The library's leaves the work in hand, and switches the library off. */
_Noreturn void check_failed(void);

/* In every build. It must hold whatever the shared state contains, and however that changes. */
#define REQUIRE(condition) (__builtin_expect(!(condition), 0) ? check_failed() : (void)0)

/* Only in checking builds: unit tests, fuzzers and the sanitized libraries. */
#ifdef FOREREAD_CHECKS
#define INVARIANT(condition) REQUIRE(condition)
#else
#define INVARIANT(condition) ((void)sizeof(condition))
#endif

/* A limit. The fuzzers also run with tiny ones, so that they fill every container. */
#ifdef FOREREAD_TINY
#define CAPACITY(real, tiny) (tiny)
#else
#define CAPACITY(real, tiny) (real)
#endif

/* ASan takes a mapping for one object, unless it is told of the moats between its parts. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UNDER_ASAN
#endif
#endif
#if defined(UNDER_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { MOAT_BYTES = 64 };
#define POISON(start, bytes) __asan_poison_memory_region(start, bytes)
#define UNPOISON(start, bytes) __asan_unpoison_memory_region(start, bytes)
#else
enum { MOAT_BYTES = 0 };
#define POISON(start, bytes) ((void)(start), (void)(bytes))
#define UNPOISON(start, bytes) ((void)(start), (void)(bytes))
#endif

/*
 * Memory whose bounds are checked in the release build.
 *
 * The compiler checks `array[i]` where it knows the array's size. It does not check an index into a
 * pointer, `&array[i]` one past the end, or memcpy and its kin. Those go through this file, and
 * scripts/lint sees to that.
 */

/* To read from, and to write to. */
struct bytes {
    const uint8_t *start;
    size_t length;
};

struct buffer {
    uint8_t *start;
    size_t length;
};

/* It does not compile for a pointer. */
#define COUNT_OF(array)                             \
    (sizeof(array) / sizeof(__typeof__(*(array))) + \
     0 * sizeof(char[1 -                            \
                     2 * __builtin_types_compatible_p(__typeof__(array), __typeof__(&*(array)))]))

#define AT(array, index) ((array)[checked_index(index, COUNT_OF(array))])
#define FOR_EACH(item, array) \
    for (__typeof__ (&*(array))(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)
#define INDEX_OF(item, array) ((uint32_t)checked_index((size_t)((item) - (array)), COUNT_OF(array)))

#define BYTES_OF(object) ((struct bytes){(const uint8_t *)&(object), sizeof(object)})
#define BUFFER_OF(object) ((struct buffer){(uint8_t *)&(object), sizeof(object)})

/* `count` items of an array, from `first` on. */
#define ITEMS(array, first, count) as_bytes(ROOM(array, first, count))
#define ROOM(array, first, count) \
    checked_items((void *)(array), COUNT_OF(array), sizeof(*(array)), first, count)

static inline size_t checked_index(size_t index, size_t count)
{
    REQUIRE(index < count);
    return index;
}

static inline struct buffer checked_items(void *array, size_t capacity, size_t item_bytes,
                                          size_t first, size_t count)
{
    REQUIRE(first <= capacity && count <= capacity - first);
    return (struct buffer){(uint8_t *)array + first * item_bytes, count * item_bytes};
}

static inline struct bytes as_bytes(struct buffer buffer)
{
    return (struct bytes){buffer.start, buffer.length};
}

static inline struct buffer buffer_part(struct buffer whole, size_t at, size_t length)
{
    return checked_items(whole.start, whole.length, 1, at, length);
}

static inline struct bytes bytes_part(struct bytes whole, size_t at, size_t length)
{
    return as_bytes(checked_items((void *)whole.start, whole.length, 1, at, length));
}

static inline struct bytes text_bytes(const char *text, size_t length)
{
    return (struct bytes){(const uint8_t *)text, length};
}

/* To the start of `to`. The two may overlap. */
static inline void copy_bytes(struct buffer to, struct bytes from)
{
    REQUIRE(from.length <= to.length);
    memmove(to.start, from.start, from.length);
}

/* Fills all of `to`. */
static inline void copy_from(struct buffer to, struct bytes from, size_t at)
{
    copy_bytes(to, bytes_part(from, at, to.length));
}

static inline void fill_bytes(struct buffer to, uint8_t value)
{
    memset(to.start, value, to.length);
}

static inline bool same_bytes(struct bytes a, struct bytes b)
{
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

/* Adds to the text in `to`, which is `*length` long, and terminates it. */
static inline void append_text(struct buffer to, size_t *length, const char *text)
{
    const size_t added = strlen(text);
    copy_bytes(buffer_part(to, *length, added + 1), text_bytes(text, added + 1));
    *length += added;
}

/* At any alignment. Volatile, or the compiler could load again what its caller has checked. */
static inline uint8_t load8(struct bytes from, size_t at)
{
    return *(const volatile uint8_t *)bytes_part(from, at, sizeof(uint8_t)).start;
}

static inline uint16_t load16(struct bytes from, size_t at)
{
    typedef uint16_t __attribute__((aligned(1), may_alias)) loose;
    return *(const volatile loose *)bytes_part(from, at, sizeof(loose)).start;
}

static inline uint32_t load32(struct bytes from, size_t at)
{
    typedef uint32_t __attribute__((aligned(1), may_alias)) loose;
    return *(const volatile loose *)bytes_part(from, at, sizeof(loose)).start;
}

/* ------------------------------------------------------------
 * Searches an array of numbers.
 */

#define NOT_FOUND UINT32_MAX

/* The first place of the number, from `from` on. */
static inline uint32_t find_number(struct bytes numbers, uint32_t from, uint32_t number)
{
    enum { GROUP = 16 };
    typedef uint32_t __attribute__((vector_size(16), aligned(4), may_alias)) lanes;
    typedef uint64_t __attribute__((vector_size(16))) halves;
    const size_t end = numbers.length / sizeof number;
    for (; (size_t)from + GROUP <= end; from += GROUP) {
        const lanes(*group)[4] =
            (const lanes(*)[4])bytes_part(numbers, from * sizeof number, sizeof *group).start;
        const halves hits = (halves)(((*group)[0] == number) | ((*group)[1] == number) |
                                     ((*group)[2] == number) | ((*group)[3] == number));
        if (hits[0] | hits[1])
            break;
    }
    while (from < end && load32(numbers, from * sizeof number) != number)
        from++;
    return from < end ? from : NOT_FOUND;
}
