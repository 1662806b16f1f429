# `make` only builds. See README.md for `make demo` and `make test`.
BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wshadow
OWN_CFLAGS := -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -fPIC -fvisibility=hidden

POLICY_SOURCES := $(sort $(shell find policy -name '*.c'))
COMMON_SOURCES := $(wildcard common/*.c)
SHIM_SOURCES := $(wildcard shim/*.c shim/*/*.c) $(COMMON_SOURCES)
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

.PHONY: all clean
all: $(BUILD)/libforeread.so

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(LATE_CFLAGS) -MMD -MP -c $< -o $@

# The library defines libc's own names, which fortified or large-file headers would redirect.
$(call objects,$(POLICY_SOURCES) $(SHIM_SOURCES)): LATE_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS
# Every index and divisor is checked, in the release build too. policy/bounds.c stands in for the runtime.
BOUNDS := $(if $(findstring clang,$(shell $(CC) --version)),array-bounds,bounds-strict),integer-divide-by-zero
# Link-time optimisation, which distributions switch on, would silently drop gcc's checks.
BOUNDS_CFLAGS ?= -fsanitize=$(BOUNDS) -fno-sanitize-recover=$(BOUNDS) -fno-lto
$(call objects,$(POLICY_SOURCES) $(SHIM_SOURCES)): LATE_CFLAGS += $(BOUNDS_CFLAGS)
# Or the compiler would turn memset's loop into a call of memset.
$(BUILD)/shim/os/string.o: LATE_CFLAGS += -fno-builtin

-include shim/backend/backend.mk

# Bound at load, so that no hook ever enters the dynamic linker to find a function.
LIBRARY_PARTS := $(call objects,$(POLICY_SOURCES) $(SHIM_SOURCES)) shim/exports.map
LINK_LIBRARY = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--version-script=shim/exports.map \
    -Wl,-z,now,-z,relro,-z,nodelete,--as-needed,--sort-section=name \
    -o $@ $(filter %.o,$^) -ldl -pthread

$(BUILD)/libforeread.so: $(LIBRARY_PARTS)
	$(LINK_LIBRARY)

clean:
	rm -rf $(BUILD)

-include cli/cli.mk tests/tests.mk tests/bench/bench.mk tests/guests/guests.mk platforms/platforms.mk
-include $(shell find $(addprefix $(BUILD)/,checking cli common fuzzing policy shim tests) -name '*.d' 2>/dev/null)
