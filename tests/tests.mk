# Tests and lint. docs/testing.md says what each target covers.
FUZZ_CC ?= clang
FUZZ_FLAGS ?= -seed=1 -runs=200000 -max_total_time=10
SUITES ?= $(filter-out tests/valgrind.bats $(SUITES_ELSEWHERE),$(wildcard tests/*.bats))
BY_TAGS = $(if $(TEST_TAGS),--filter-tags '$(TEST_TAGS)')

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
SIMULATOR_SOURCES := $(wildcard tests/sim/*.c)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))
HELPER_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/helpers/*.c))

TEST_PACKAGES := build-essential pkg-config liburing-dev libncurses-dev libfuse3-dev \
    libseccomp-dev libjemalloc2 libcmocka-dev clang libclang-rt-dev bats strace util-linux-extra \
    e2fsprogs perl python3 postgresql sqlite3 jq tmux git vmtouch libfaketime btrfs-progs
LINT_PACKAGES := build-essential pkg-config liburing-dev libncurses-dev libfuse3-dev \
    libseccomp-dev libcmocka-dev clang clang-format clang-tidy shellcheck mypy
# Large, or services: `make test` does not force these on anyone, and skips the tests that need them.
OPTIONAL_PACKAGES := python3-matplotlib prometheus debhelper lintian fakeroot man-db bash-completion \
    systemd libcap2-bin gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user musl-tools rpm cpio valgrind

.PHONY: test lint all-packages test-programs test-unit test-fuzz test-suites test-postgres test-valgrind

test:
	@scripts/need-packages $(TEST_PACKAGES)
	-@$(MAKE) --silent --keep-going -j$$(nproc) test-programs $(UNIT_TESTS) $(FUZZERS)
	+@scripts/run-steps 'make -s test-unit' 'make -s test-fuzz' 'make -s test-suites'

lint:
	@scripts/need-packages $(LINT_PACKAGES)
	@CC='$(CC)' scripts/lint $(OWN_CFLAGS) -DFOREREAD_CHECKS -DFOREREAD_SIMULATION

all-packages:
	@scripts/need-packages $(sort $(TEST_PACKAGES) $(LINT_PACKAGES) $(OPTIONAL_PACKAGES))

# All that the bats suites run. Other makefiles add to it.
test-programs: all bench-tools $(HELPER_PROGRAMS)

-include tests/hosts/hosts.mk

# The checking build: invariants trap, and the simulator can switch mechanisms off.
$(BUILD)/checking/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(CPPFLAGS) $(CFLAGS) -DFOREREAD_CHECKS -DFOREREAD_SIMULATION -MMD -MP -c $< -o $@

$(UNIT_TESTS): %: %.o $(patsubst %.c,$(BUILD)/checking/%.o,$(SIMULATOR_SOURCES) $(POLICY_SOURCES))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka -lm -pthread

$(HELPER_PROGRAMS): %: %.o $(call objects,$(POLICY_SOURCES))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
$(BUILD)/fuzzing/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(OWN_CFLAGS) $(FUZZ_CFLAGS) -DFOREREAD_CHECKS -MMD -MP -c $< -o $@

$(FUZZERS): $(BUILD)/%: $(BUILD)/fuzzing/%.o \
    $(patsubst %.c,$(BUILD)/fuzzing/%.o,$(POLICY_SOURCES) tests/sim/fake_platform.c tests/sim/tree_host.c)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_CFLAGS) -o $@ $^

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do CMOCKA_MESSAGE_OUTPUT=TAP $(EMULATOR) $$test || status=1; done; exit $$status

test-fuzz: $(FUZZERS)
	@scripts/fuzz '$(FUZZ_FLAGS)' $^

test-postgres: SUITES = $(wildcard tests/postgres*.bats)
test-valgrind: SUITES = tests/valgrind.bats
test-suites test-postgres test-valgrind: test-programs
	BUILD=$(BUILD) bats --timing --print-output-on-failure $(BY_TAGS) $(SUITES)
