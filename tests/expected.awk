# Checks a script's output against its "-- => text" lines. The files are the script, then what the
# shell printed when each of those lines was made to print "-- =>". A run of them must equal the
# lines just before it; with `complete` set, nothing else may be printed.

function fail(message) {
    print message
    failed = 1
}

function check(    i, got) {
    for (i = 1; complete && i <= lines - marks; i++)
        fail("line " where[done + 1] ": unexpected: " line[i])
    for (i = 1; i <= marks; i++) {
        got = lines - marks + i > 0 ? line[lines - marks + i] : "(no line)"
        if (got "" != expected[++done] "")
            fail("line " where[done] ": expected: " expected[done] "\n    got: " got)
    }
    lines = marks = 0
}

FILENAME == ARGV[1] {
    if (sub(/^ *-- => ?/, "")) {
        expected[++count] = $0
        where[count] = FNR
    }
    next
}

$0 == "-- =>" {
    marks++
    next
}

{
    if (marks)
        check()
    line[++lines] = $0
}

END {
    check()
    if (done != count)
        fail("the script ended before line " where[done + 1])
    exit failed
}
