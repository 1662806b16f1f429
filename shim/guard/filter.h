/* Reads a seccomp filter to learn whether the shim can live under it. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* True if the filter, which the kernel has accepted, only allows or fails each call of the shim. */
bool sandbox_filter_spares_us(const struct sock_fprog *filter);
