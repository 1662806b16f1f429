/*
 * Decides whether the host is a PostgreSQL server that we know. Only then may the library read the
 * server's memory, use the names that it exports, or send a scout.
 *
 * The version comes from the line that `postgres --version` prints, which lies among the constants
 * of the executable. Finding it there takes no system call and runs none of the server's code, so
 * it can be done as the library is loaded, before the server has a data directory. A product that
 * is derived from PostgreSQL and prints a name of its own is not known, whatever its number.
 *
 * The sizes of pages and segments are chosen when a server is built, and its control file records
 * them. The postmaster has entered its data directory by the time that it first forks, so they are
 * checked then. Backends inherit the verdict, and pay nothing for it.
 */

#include <elf.h>
#include <sys/auxv.h>

#include "common/proc.h"
#include "include/os.h"
#include "policy/sources/postgres/page_layout.h"
#include "shim/guard/guard.h"
#include "shim/platform/platform.h"

/* Every version exports it. It only tells a server from other programs, and is never called. */
OF_THE_SERVER void PostmasterMain(void);

static uint32_t major_version;
static _Atomic uint32_t verdict;
static _Atomic bool layout_is_due;

/* ---- The version ---- */

/* PG_BACKEND_VERSIONSTR, port.h. pg_ctl and initdb rely on these words too. */
static const char version_lead[] = "postgres (PostgreSQL) ";

/* Returns 0 if the line is not there. In a host that is built with ASan, it crosses red zones. */
static __attribute__((no_sanitize("address"))) uint32_t version_in(const char *text, size_t bytes)
{
    enum { LEAD_BYTES = sizeof version_lead - 1, MOST_DIGITS = 3 };
    for (size_t at = 0; at + LEAD_BYTES + MOST_DIGITS <= bytes; at++) {
        size_t matched = 0;
        while (matched < LEAD_BYTES && text[at + matched] == version_lead[matched])
            matched++;
        if (matched < LEAD_BYTES)
            continue;
        char digits[MOST_DIGITS + 1] = {0};
        for (size_t i = 0; i < MOST_DIGITS; i++)
            digits[i] = text[at + LEAD_BYTES + i];
        uint64_t major = 0;
        if (proc_take_number(&(const char *){digits}, &major))
            return (uint32_t)major;
    }
    return 0;
}

/* Linkers put the constants after the code, so the search begins with the last segment. */
static uint32_t version_of_executable(void)
{
    const Elf64_Phdr *const segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    /* This entry comes first if there is one. It tells where the executable has been loaded. */
    if (!segments || segments[0].p_type != PT_PHDR)
        return 0;
    const uintptr_t base = (uintptr_t)segments - segments[0].p_vaddr;
    uint32_t major = 0;
    for (size_t i = getauxval(AT_PHNUM); i-- > 0 && major == 0;)
        if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & (PF_R | PF_W)) == PF_R)
            major = version_in((const char *)(base + segments[i].p_vaddr), segments[i].p_filesz);
    return major;
}

void server_judge_version(void)
{
    if (!PostmasterMain)
        return;
    major_version = version_of_executable();
    POKE(verdict, verdict_on_version(major_version));
    POKE(layout_is_due, server_is_known());
}

/* ---- The layout ---- */

/* The fields before the sizes differ between versions, so the sizes are found by their marker. */
static bool has_usual_sizes(struct bytes control)
{
    static const struct control_sizes usual = {CONTROL_MARKER, PG_PAGE_BYTES, PG_SEGMENT_BLOCKS};
    for (size_t at = 0; at + sizeof usual <= control.length; at += sizeof usual.marker)
        if (same_bytes(bytes_part(control, at, sizeof usual), BYTES_OF(usual)))
            return true;
    return false;
}

bool server_layout_is_due(void)
{
    return PEEK(layout_is_due);
}

/* Where the file cannot be read, the version alone decides. */
void server_judge_layout(void)
{
    POKE(layout_is_due, false);
    if (!own_fd_enter())
        return;
    uint8_t control[CONTROL_BYTES];
    const int fd = own_fd_open("global/pg_control");
    const long got = fd >= 0 ? OS_CALL(read, fd, control, sizeof control) : 0;
    own_fd_leave();
    if (got == sizeof control && !has_usual_sizes(BYTES_OF(control)))
        POKE(verdict, SERVER_OF_UNKNOWN_LAYOUT);
}

/* ---- The verdict ---- */

struct server server_as_judged(void)
{
    return (struct server){PEEK(verdict), major_version};
}

bool server_is_known(void)
{
    return PEEK(verdict) == SERVER_KNOWN;
}
