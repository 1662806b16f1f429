#!/usr/bin/env bats
# The library's picture of PostgreSQL's structures, against the headers of the server in $PG_BINDIR.

load helpers/common
load helpers/postgres

setup() {
    (($(pg_major) >= 13)) || skip "the shapes are those of PostgreSQL 13 and later"
    HEADERS=$("$PG_BINDIR/pg_config" --includedir-server)
    [[ -f $HEADERS/postgres.h ]] || lacking "the server's headers (postgresql-server-dev-all)"
    # conda-forge builds against an old glibc, whose header of this name is gone.
    install -D /dev/null "$BATS_TEST_TMPDIR/system/xlocale.h"
}

# agrees FOLDER: that has the project's own headers.
agrees() {
    cc -std=gnu11 -D_GNU_SOURCE -fsyntax-only -I "$1" -I "$ROOT" -isystem "$HEADERS" -idirafter "$BATS_TEST_TMPDIR/system" \
        -isystem "$("$PG_BINDIR/pg_config" --includedir)" "$ROOT/tests/postgres/layout.c"
}

@test "each offset, size and flag is the server's" {
    agrees "$ROOT"
}

@test "one that is wrong is noticed" {
    local header=policy/sources/postgres/backend_layout.h
    install -D /dev/null "$BATS_TEST_TMPDIR/$header"
    sed 's/BTREE_ITEM_BYTES = 10/BTREE_ITEM_BYTES = 12/' "$ROOT/$header" >"$BATS_TEST_TMPDIR/$header"
    run -1 agrees "$BATS_TEST_TMPDIR"
    [[ $output == *'assertion failed'*BTScanPosItem* ]]
}
