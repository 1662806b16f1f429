/*
 * Starts a preloaded ASan before any other library. Left to itself it starts in the first malloc,
 * which in programs linked to p11-kit, such as PostgreSQL's, comes under libc's locale lock and
 * ends in a deadlock.
 */
void __asan_init(void); // NOLINT(*-reserved-identifier,cert-dcl*)

__attribute__((constructor)) static void start_asan(void)
{
    __asan_init();
}
