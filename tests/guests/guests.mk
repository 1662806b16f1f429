# Our package and recipes in whole Debian systems under QEMU. docs/testing.md describes them.
GUESTS ?=
GUEST_PACKAGES := mmdebstrap debian-archive-keyring arch-test qemu-user-static qemu-system-x86 \
    qemu-system-arm cpio kmod xz-utils procps

.PHONY: test-guests
test-guests:
	@scripts/need-packages $(GUEST_PACKAGES)
	@tests/guests/run --jobs $(JOBS) $(GUESTS)
