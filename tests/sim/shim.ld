/* Gathers the shim's variables, so that the simulator can give each process its own. It has no scouts. */
SECTIONS
{
    shim_processes : { EXCLUDE_FILE(*/scout/*) *(.data .data.rel .data.rel.local .bss .bss.bulky COMMON) }
}
