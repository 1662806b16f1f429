/* The clock of the kernel's vDSO, called without libc. See libc.h. */
#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "include/relaxed.h"
#include "shim/libc/libc.h"

#if defined(__aarch64__)
#define VDSO_CLOCK "__kernel_clock_gettime"
#else
#define VDSO_CLOCK "__vdso_clock_gettime"
#endif

typedef int clock_function(clockid_t clock, struct timespec *now);

static clock_function *_Atomic vdso_clock;

/* The vDSO is a whole ELF file in memory, linked at address 0. Emulators may give none. */
void libc_find_clock(void)
{
    const char *const image = (const char *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_DYNSYM || table->sh_addr != table->sh_offset)
            continue;
        const char *names = image + sections[table->sh_link].sh_offset;
        const Elf64_Sym *symbols = (const Elf64_Sym *)(image + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
            if (strncmp(names + symbols[i].st_name, VDSO_CLOCK, sizeof VDSO_CLOCK) == 0)
                POKE(vdso_clock, (clock_function *)(image + symbols[i].st_value));
    }
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    clock_function *const fast = PEEK(vdso_clock);
    return fast && fast(clock, now) == 0 ? 0 : (int)syscall(SYS_clock_gettime, (long)clock, now);
}
