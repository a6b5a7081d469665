#!/usr/bin/env bats
# tests/layers, on small trees.

load ../lab/common

# put FILE LINE...: writes a file of the tree, and compiles it if it is a source.
put() {
    local -r file=$BATS_TEST_TMPDIR/$1

    mkdir -p "${file%/*}"
    printf '%s\n' "${@:2}" >"$file"
    [[ $1 != src/*.c ]] || cc -w -I "$BATS_TEST_TMPDIR/src" -c -o "${file%.c}.o" "$file"
}

check() {
    cd "$BATS_TEST_TMPDIR" || return
    run_command "$1" "$BATS_TEST_DIRNAME/../layers" src src tests
}

@test "the layer check passes uses that point down, and a function that only a test calls" {
    put src/base/low.h 'void low(void);'
    put src/base/low.c '#include "base/low.h"' 'void low(void) {}' 'void tested(void) {}'
    put src/cli/main.c '#include "base/low.h"' 'int main(void) { low(); }'
    put tests/low_test.c 'int main(void) { tested(); }'
    check 0
    assert_output ''
}

@test "the layer check names each wrong way, ring, stray directory and unused function" {
    put src/cli/high.h '#include "other.h"' '#pragma once'
    put src/cli/other.h '#pragma once' '#include "cli/high.h"'
    put src/base/low.h '#include "cli/high.h"'
    put src/daemon/a.c 'void b(void); void a(void) { b(); }'
    put src/daemon/b.c 'void c(void); void b(void) { c(); }'
    put src/daemon/c.c 'void a(void); void c(void) { a(); }'
    put src/workers/dns/main.c 'void a(void); int main(void) { a(); }'
    put src/stray/idle.c 'void idle(void) {}'
    put tests/idle_test.c '/* idle() */ const char *name = "idle";'
    check 1
    assert_output - <<'END'
src/stray: is in no layer
src/base/low.h: base/ may not use cli/high.h (#include)
src/workers/dns/main.c: workers/ may not use daemon/a.c (a)
src/cli/high.h: is in a ring -> cli/other.h (#include) -> cli/high.h (#include)
src/daemon/a.c: is in a ring -> daemon/b.c (b) -> daemon/c.c (c) -> daemon/a.c (a)
src/stray/idle.c: no other file uses idle(): make it static, or delete it
END
}
