# The awkward host programs, and the suites on sanitized builds.
HOST := $(BUILD)/tests/hosts/host
NEIGHBOURS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/hosts/neighbours/*.c))
HOST_OBJECTS := $(call objects,$(wildcard tests/hosts/*.c))

.PHONY: host-programs test-asan test-tsan test-sanitized
test-programs: host-programs
host-programs: $(HOST) $(NEIGHBOURS)

# A scenario must call the entry point that it names, and may misuse it on purpose.
$(HOST_OBJECTS): LATE_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS

# Bound at load, so that measuring a hook's stack does not measure the dynamic linker's.
$(HOST): $(HOST_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now -o $@ $^ -lseccomp -luring -pthread

$(NEIGHBOURS): $(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) -O1 -U_FORTIFY_SOURCE -shared -o $@ $< -ldl

ASAN_SUITES ?= $(wildcard $(patsubst %,tests/%.bats,hosts differential files programs postgres))

# ASan trips over its own signal stack as a cancelled thread ends. Leaks would be the hosts'.
test-asan:
	ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0 \
	    $(MAKE) test-sanitized BUILD=$(BUILD)-asan RUNTIME=libasan.so \
	    CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all' \
	    SELECTION='$(ASAN_SUITES)'

# Older TSan runtimes cannot place their shadow memory under today's wider address randomization.
test-tsan:
	TSAN_OPTIONS=halt_on_error=1 \
	    setarch -R $(MAKE) test-sanitized BUILD=$(BUILD)-tsan RUNTIME=libtsan.so \
	    CFLAGS='-O1 -g -fsanitize=thread' SELECTION='--filter-tags threads tests/hosts.bats'

test-sanitized: test-programs
	BUILD=$(BUILD) TEST_RUNTIME=$$($(CC) -print-file-name=$(RUNTIME)) \
	    bats --timing --print-output-on-failure $(SELECTION)
