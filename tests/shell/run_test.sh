#!/bin/bash
# gpumap --run, on programs that know nothing of gpumap. tests/run starts it in an empty folder, with
# the command as its argument.
set -u
source "${0%/*}/tap.sh"

built=${1%/bin/gpumap}
read -ra wrapper <<<"${WRAPPER:-}"
gpumap=("${wrapper[@]}" "$1")
program=$built/tests/shell/program
loader=$built/tests/shell/loader
# GCC 12's leak checker may crash on the thread-local storage of a library that was loaded late.
export ASAN_OPTIONS=verify_asan_link_order=0:intercept_tls_get_addr=0

"${wrapper[@]}" "$program" make >/dev/null && mv shop.db original.db || exit

# Prints all that a command shows on stdout, and what it leaves in the file.
outcome() {
    cp original.db shop.db
    "$@" 2>errors
    echo "exit status $?"
    "${SQLITE3##* }" shop.db .dump | cksum
}

has_run_gpumap() {
    grep -E '^gpumap: .* gpumap did [1-9]' errors || ! cat errors
}

# The program sees no difference under any setting, and the report shows that gpumap did some work.
plays_the_same() {
    outcome "${wrapper[@]}" "$program" "$1" >plain
    grep -x 'exit status 0' plain
    outcome "${gpumap[@]}" --run "$program" "$1" | diff plain -
    expect '' "$(<errors)"
    export GPUMAP_REWRITE=always
    outcome "${gpumap[@]}" --run "$program" "$1" | diff plain -
    outcome "${gpumap[@]}" --report --run "$program" "$1" | diff plain -
    has_run_gpumap
    outcome "${gpumap[@]}" --verify --run "$program" "$1" | diff plain -
    grep -E '^gpumap: compared .* The answers were the same' errors || ! cat errors
}

for scene in $("$program"); do
    eval "test_$scene() { plays_the_same $scene; }"
done

test_children_are_reached() {
    outcome "${gpumap[@]}" --report --run sh -c 'env "$0" count_of_runs && "$0" count_of_runs' \
        "$program" >output
    grep ' in 8 runs by gpumap' errors
}

test_the_programs_end_is_the_commands() {
    for option in --run --report; do
        expect 7 "$("${gpumap[@]}" $option --run sh -c 'exit 7' 2>errors; echo $?)"
        expect 143 "$(("${gpumap[@]}" $option --run sh -c 'kill $$'; echo $?) 2>errors)"
        expect 127 "$("${gpumap[@]}" $option --run -- --absent 2>errors; echo $?)"
        expect 'gpumap: cannot run --absent: No such file or directory' "$(<errors)"
    done
}

test_a_report_follows_a_signal() {
    cp original.db shop.db
    "${gpumap[@]}" --report --run sh -c '"$0" count_of_runs; : >started; exec sleep 60' \
        "$program" >output 2>errors &
    until [ -e started ] || ! kill -0 $! 2>/dev/null; do sleep 0.01; done
    kill -ALRM $!
    wait $! || status=$?
    expect 142 "$status"
    has_run_gpumap
}

# A program that opens SQLite by name, and one with its own, in either order. AddressSanitizer's
# dlopen does not search its caller's folders.
test_libraries_that_are_loaded_late() {
    ! grep -q libasan "$loader" || export LD_LIBRARY_PATH=${loader%/*}
    local line='^gpumap: own_sqlite.so has its own SQLite inside.*gpumap_rewrite'
    for order in own 'own system own' 'system own system'; do
        expect "$(outcome "$loader" $order)" "$(outcome "$built/bin/gpumap" --run "$loader" $order)"
        expect '1 1' "$(grep -c "$line" errors) $(wc -l <errors)"
    done
}

# That is in a folder whose name LD_PRELOAD cannot hold.
test_the_program_runs_if_gpumap_cannot_start() {
    outcome "$program" writes >plain
    GPUMAP_DEVICE=abacus outcome "$built/bin/gpumap" --run "$program" writes | diff plain -
    expect 1 "$(grep -c '^gpumap: .*GPUMAP_DEVICE.*runs without gpumap' errors)"
    GPUMAP_DEVICE=gpu outcome "$built/bin/gpumap" --run "$program" writes | diff plain -
    mkdir -p 'a b:c'
    cp "$built"/gpumap-shell{,.so} 'a b:c'
    outcome 'a b:c/gpumap-shell' --run sh -c '"$0" writes; :' "$program" | diff plain -
    expect 1 "$(grep -c '^gpumap: .*a b:c/gpumap.so.*runs without gpumap' errors)"
}

test_a_forgotten_run_makes_no_database() {
    expect 2 "$("${gpumap[@]}" --report env 2>errors; echo $?)"
    grep -e '--run before it' errors
    [ ! -e env ]
}

run_tests $(compgen -A function test_)
