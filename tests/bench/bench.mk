# The demo and the benchmarks; docs/performance.md describes them. BENCH_FLAGS takes options.
DEMO_PACKAGES := build-essential pkg-config liburing-dev libncurses-dev libpq-dev libfuse3-dev e2fsprogs perl python3 \
    $(if $(wildcard /usr/lib/postgresql/*/bin/postgres),,postgresql)
BENCH_PACKAGES := $(DEMO_PACKAGES) strace sqlite3 sysbench libseccomp-dev libarchive-tools xfsprogs btrfs-progs \
    python3-h5py python3-netcdf4 python3-matplotlib
BENCH_TOOLS := $(addprefix $(BUILD)/tests/bench/,slowdisk confined replay records rounds scans)

.PHONY: demo bench bench-packages bench-tools bench-clean
demo:
	@scripts/need-packages $(DEMO_PACKAGES)
	@tests/bench/demo $(BENCH_FLAGS)

bench: bench-packages
	@tests/bench/run $(BENCH_FLAGS)

bench-packages:
	@scripts/need-packages $(BENCH_PACKAGES)

bench-tools: $(BENCH_TOOLS)

bench-clean:
	rm -rf /var/tmp/foreread-bench-$$(id -u)

$(BUILD)/tests/bench/slowdisk: TOOL_LIBS = $(shell pkg-config --cflags --libs fuse3)
$(BUILD)/tests/bench/confined: TOOL_LIBS = -lseccomp

# Built alike in every build, so that a sanitiser's flags do not change what is measured.
$(BENCH_TOOLS): $(BUILD)/%: %.c tests/bench/tool.h
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) -D_FILE_OFFSET_BITS=64 -O2 -pthread $< -o $@ $(TOOL_LIBS)
