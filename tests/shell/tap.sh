# What the command's tests share.

# expect WANTED GOT
expect() {
    diff <(echo "$1") <(echo "$2")
}

# Runs each function that is named, and prints TAP.
run_tests() {
    for test; do
        # Not a condition, in which bash would ignore -e.
        (set -eE; trap 'echo "line $LINENO: $BASH_COMMAND" >&3' ERR; "$test") >log 2>&1 3>&1
        case $? in
        0) echo "ok $test" ;;
        *) echo "not ok $test" && sed 's/^/# /' log ;;
        esac
    done
}
