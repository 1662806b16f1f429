# The awkward host programs, and the suites on sanitized builds.
HOST := $(BUILD)/tests/hosts/host
DISGUISED_HOST := $(BUILD)/tests/hosts/disguised
DISGUISE := $(call objects,tests/hosts/disguise/server.c)
NEIGHBOURS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/hosts/neighbours/*.c))
HOST_LIBS := -lseccomp -luring
HOST_OBJECTS := $(call objects,$(wildcard tests/hosts/*.c))

.PHONY: host-programs test-asan test-tsan test-asan-build test-tsan-build
test-programs: host-programs
host-programs: $(HOST) $(DISGUISED_HOST) $(NEIGHBOURS) $(BUILD)/tests/virtual/libforeread.so

# A scenario must call the entry point that it names, and may misuse it on purpose.
$(HOST_OBJECTS): LATE_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS

# Bound at load, so that measuring a hook's stack does not measure the dynamic linker's.
$(HOST) $(DISGUISED_HOST): $(HOST_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $(HOST_LDFLAGS) -Wl,-z,now -o $@ $^ $(HOST_LIBS) -pthread

$(DISGUISED_HOST): $(DISGUISE)
$(DISGUISED_HOST): HOST_LDFLAGS := -rdynamic

# It exports the names by which the library knows a backend.
ROGUE := $(BUILD)/tests/rogue/rogue
test-programs: $(ROGUE)
$(ROGUE): $(call objects,$(wildcard tests/rogue/*.c)) $(DISGUISE)
	$(CC) $(CFLAGS) $(LDFLAGS) -rdynamic -o $@ $^ -pthread

$(NEIGHBOURS): $(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(CPPFLAGS) -O1 -U_FORTIFY_SOURCE -shared -o $@ $< -ldl $(NEIGHBOUR_LDFLAGS)

ASAN_STARTER := $(BUILD)/tests/hosts/neighbours/asan_starter.so
$(ASAN_STARTER): NEIGHBOUR_LDFLAGS := -Wl,-z,initfirst

ASAN_SUITES ?= $(patsubst %,tests/%.bats,hosts lists differential files programs)
ASAN_POSTGRES_TESTS ?= backward|text keys|nested-loop|dead rows|bitmap|vacuum

ASAN_MAKE = $(MAKE) BUILD=$(BUILD)-asan \
    CFLAGS='-O1 -g -DFOREREAD_CHECKS -fsanitize=address,undefined -fno-sanitize-recover=all'
# A new thread would take its signal stack in instrumented code, before TSan has set that thread up.
TSAN_MAKE = $(MAKE) BUILD=$(BUILD)-tsan CFLAGS='-O1 -g -DFOREREAD_CHECKS -DSIGNAL_STACKS=1 -fsanitize=thread'

test-asan:
	+$(ASAN_MAKE) test-asan-build

# The starter is copied to where a server's user can read it. Leaks would be the hosts' own, and
# ASan trips over its signal stack as a cancelled thread ends.
test-asan-build: test-programs
	starter=$$(mktemp -p "$${TEST_DIR:-/var/tmp}") && trap 'rm -f "$$starter"' EXIT && \
	    install -m 755 $(ASAN_STARTER) "$$starter" && \
	    export TEST_RUNTIME="$$($(CC) -print-file-name=libasan.so):$$starter" \
	        ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0 && \
	    $(BATS) $(ASAN_SUITES) && \
	    $(BATS) --filter '$(ASAN_POSTGRES_TESTS)' tests/postgres.bats

test-tsan:
	+$(TSAN_MAKE) test-tsan-build

# Older TSan runtimes cannot place their shadow memory under today's wider address randomization.
# TSan would set up its own signals through our hooks, before their instrumented code can run.
test-tsan-build: $(BUILD)/tests/virtual/libforeread.so $(HOST)
	TEST_RUNTIME=$$($(CC) -print-file-name=libtsan.so) \
	    TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0:use_sigaltstack=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0 \
	    setarch -R env $(BATS) --filter-tags threads tests/hosts.bats
