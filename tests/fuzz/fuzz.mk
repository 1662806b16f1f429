# The fuzzers, each with the real capacities and with tiny ones. docs/testing.md describes them.
FUZZ_CC ?= clang
FUZZ_FLAGS ?= -seed=1 -runs=160
# Tracing each comparison would make them ten times as slow, and no input has a magic number to find.
FUZZ_CFLAGS ?= -O2 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -fno-sanitize-coverage=trace-cmp

FUZZ_NAMES := $(basename $(notdir $(wildcard tests/fuzz/*_fuzz.c)))
FUZZED_SOURCES := $(filter-out policy/bounds.c,$(POLICY_SOURCES)) common/settings.c shim/os/kernel.c \
    shim/guard/filter.c $(addprefix tests/sim/,failed_check.c fake_platform.c tree_host.c)
FUZZ_CAPACITIES ?= tiny real
FUZZERS := $(foreach size,$(FUZZ_CAPACITIES),$(addprefix $(BUILD)/fuzzing/$(size)/,$(FUZZ_NAMES)))

# fuzzer_rules CAPACITIES,FLAGS
define fuzzer_rules
$(BUILD)/fuzzing/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$(FUZZ_CC) $(OWN_CFLAGS) $(FUZZ_CFLAGS) -DFOREREAD_CHECKS $(2) -MMD -MP -c $$< -o $$@

$(addprefix $(BUILD)/fuzzing/$(1)/,$(FUZZ_NAMES)): $(BUILD)/fuzzing/$(1)/%: \
    $(BUILD)/fuzzing/$(1)/tests/fuzz/%.o $(patsubst %.c,$(BUILD)/fuzzing/$(1)/%.o,$(FUZZED_SOURCES))
	$(FUZZ_CC) $(FUZZ_CFLAGS) -o $$@ $$^
endef
$(eval $(call fuzzer_rules,real,))
$(eval $(call fuzzer_rules,tiny,-DFOREREAD_TINY))

.PHONY: fuzzers test-fuzz test-mutants fuzz-coverage
fuzzers: $(FUZZERS)

test-fuzz: $(FUZZERS)
	@scripts/fuzz '$(FUZZ_FLAGS)' $^

# A fuzzer stops at its first failure, so only the rarest mutants take the longer run.
test-mutants: FUZZ_FLAGS = -seed=1 -runs=3000
test-mutants:
	+@tests/fuzz/mutants '$(FUZZ_FLAGS)'

# Of what the last run of test-fuzz found.
COVERED := $(BUILD)/coverage/fuzzing
fuzz-coverage:
	+@$(MAKE) --silent fuzzers BUILD=$(BUILD)/coverage FUZZ_CAPACITIES=tiny \
	    FUZZ_CFLAGS='-O1 -fsanitize=fuzzer -fprofile-instr-generate -fcoverage-mapping'
	@for name in $(FUZZ_NAMES); do LLVM_PROFILE_FILE=$(COVERED)/$$name.profraw $(COVERED)/tiny/$$name \
	    -runs=0 $(BUILD)/fuzzing/*/$$name.corpus 2>/dev/null || exit; done
	@llvm-profdata merge -o $(COVERED)/all.profdata $(COVERED)/*.profraw
	@llvm-cov report -instr-profile=$(COVERED)/all.profdata $(COVERED)/tiny/policy_fuzz policy
