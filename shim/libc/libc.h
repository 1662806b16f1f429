/*
 * The library's own copies of the libc functions that it calls, or that the compiler calls for it.
 * Another preloaded library can replace any function of libc's, and may be holding its own lock
 * when it enters a hook. The copies are not exported, so the linker binds our calls to them.
 */
#pragma once

/* Until this is called, reading a clock takes a system call. */
void libc_find_clock(void);
