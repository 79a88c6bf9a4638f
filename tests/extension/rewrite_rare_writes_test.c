/* Rare forms of writes leave what SQLite leaves. */
#include "statements/lists.h"

TEST(the_rows_to_change) {
    const char *const statements[] = {
        "DELETE FROM t WHERE id < 3 OR a IN (SELECT m FROM v JOIN ix ON s = m)",
        "DELETE FROM t WHERE (SELECT count(*) FROM v WHERE v.a = t.a) > 1 AND likely(id) > 2",
        "DELETE FROM ix INDEXED BY by_s WHERE s > (SELECT count(*) FROM v WHERE v.a = p)",
        "DELETE FROM loose WHERE (SELECT count(*) FROM v WHERE v.a = loose.oid) > 1",
        "DELETE FROM words WHERE a IN (SELECT k FROM u)",
        "UPDATE words SET w = 'z' WHERE a IN (SELECT k FROM u) OR w IN (SELECT b FROM u WHERE k > "
        "14)",
        "UPDATE wr SET z = 9 WHERE (SELECT count(*) FROM v WHERE v.a = p) > 1",
        "UPDATE t SET b = 'z' WHERE (SELECT count(*) FROM v WHERE v.a = t.a) > 1 AND a IN (VALUES "
        "(1), (2))",
        "UPDATE t SET b = 'z' WHERE (SELECT count(*) FROM v WHERE v.a = t.a) > 1 AND a < (SELECT "
        "sum(id) OVER (ORDER BY (SELECT max(b) FROM t)) + 3 FROM u)",
        "UPDATE t SET b = (SELECT rank() OVER (ORDER BY k) FROM u) WHERE (SELECT count(*) FROM v "
        "WHERE v.a = t.a) > 1",
        text("UPDATE t SET b = 'z' WHERE (SELECT count(*) FROM v WHERE v.a = t.a AND m NOT IN "
             "(%s)) > 1",
             repeated(100, "? + 1#", ", ")),
        "WITH o AS (SELECT a FROM v WHERE m > ?) UPDATE t SET b = (SELECT max(a) FROM o) WHERE "
        "(SELECT count(*) FROM o WHERE o.a = t.a) > 0",
        "WITH o AS (SELECT a FROM v WHERE m > ?) DELETE FROM t WHERE (SELECT count(*) FROM v WHERE "
        "v.a = t.a) > 0 RETURNING id IN o",
        "WITH o AS (SELECT a FROM v) DELETE FROM t WHERE (SELECT count(*) FROM o WHERE o.a = t.a) "
        "> 0 RETURNING id IN o",
        "UPDATE t SET x = 1 WHERE a IN (SELECT a FROM v JOIN ix ON s = m WHERE EXISTS (SELECT 1 "
        "FROM u WHERE k = m AND k IN (SELECT id FROM t)))",
        text("WITH o AS (SELECT a FROM v) UPDATE t SET b = 'z' WHERE %s",
             repeated(101, "(SELECT count(*) FROM o WHERE o.a = t.a)", " + ")),
        "UPDATE t SET b = 'z' WHERE a IN (SELECT v.a FROM v JOIN u ON k = m AND k IN (SELECT id "
        "FROM (SELECT id FROM t)))",
        "UPDATE t SET b = 'z' WHERE id = 1 OR a IN (SELECT a FROM v GROUP BY a HAVING a IN (SELECT "
        "a FROM (SELECT a FROM u)))",
        "UPDATE t SET b = 'z' WHERE (SELECT count(*) FROM v WHERE v.a = t.a) > (VALUES (1))",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) UPDATE t SET "
        "b = 'z' WHERE (SELECT count(*) FROM n JOIN v ON m = i WHERE v.a = t.a) > 0",
        "WITH o AS (SELECT count(*) FROM v WHERE a IN (SELECT a FROM u)) DELETE FROM t RETURNING "
        "(SELECT * FROM o)",
        "WITH o AS (SELECT count(*) FROM v WHERE m IN (SELECT s FROM ix WHERE p > 3)) DELETE FROM "
        "t WHERE id > 5 RETURNING (SELECT * FROM o)",
        "DELETE FROM t WHERE " IN_V,
    };
    make_assortment();
    set_scene("CREATE VIRTUAL TABLE words USING fts5(a, w); INSERT INTO words SELECT m, w FROM v; "
              "CREATE TABLE loose(k TEXT PRIMARY KEY, rowid, _rowid_, oid); INSERT INTO loose(k, "
              "oid) SELECT id, a FROM t");
    CHECK_LIST(statements, .effects = ASSORTMENT "; SELECT * FROM words; SELECT * FROM loose");
}

TEST(updates_with_from) {
    static const char *const statements[] = {
        "UPDATE t SET b = w FROM v",
        "UPDATE t SET b = w FROM ix JOIN wr USING (p) JOIN v ON m = s WHERE z = t.id",
        "UPDATE t SET b = w FROM v JOIN ix ON m = s NATURAL JOIN (SELECT p, z FROM wr) WHERE z = "
        "t.id",
        "UPDATE t SET b = max(w) FROM v WHERE v.a = t.a",
        "UPDATE t SET b = likely(w) FROM v WHERE v.a = t.a",
        "UPDATE t SET (b, x) = (SELECT w, m) FROM v WHERE v.a = t.a",
        "WITH o AS (SELECT * FROM v) UPDATE t SET b = w FROM o WHERE o.a = t.a RETURNING (SELECT "
        "count(*) FROM o)",
        "UPDATE t SET b = w FROM (SELECT * FROM v LIMIT 7) o WHERE o.a = t.a",
        "UPDATE t SET b = w FROM (SELECT * FROM v ORDER BY m DESC) o WHERE o.a = t.a",
        "UPDATE t SET b = w FROM (SELECT * FROM v ORDER BY rowid DESC) o WHERE o.a = t.id",
        "UPDATE t SET b = w FROM (SELECT * FROM v ORDER BY rowid) o WHERE o.a = t.a",
        "UPDATE t SET b = w FROM (SELECT * FROM v) o WHERE o.a = t.a RETURNING changes() * 0",
        "UPDATE t SET b = w FROM v WHERE v.a = t.a RETURNING changes() * 0",
        "UPDATE t SET b = w || q FROM v JOIN ix ON s = m WHERE v.a = t.a",
        "UPDATE t SET b = w || q FROM v, ix WHERE v.a = t.a AND p = t.id",
        "UPDATE t SET b = w || q FROM ix, v WHERE v.m = t.id AND s = m",
        "UPDATE ix SET q = w FROM v WHERE v.a = p AND s IN (SELECT k FROM u)",
        "UPDATE t SET b = w FROM (SELECT * FROM v UNION ALL SELECT a, b, k FROM u LIMIT 20) o "
        "WHERE o.a = t.a",
        "UPDATE t SET b = w FROM (SELECT a, max(w) AS w FROM v GROUP BY a) o WHERE o.a = t.a",
        "UPDATE ix SET q = b FROM t WHERE t.a = p",
        "UPDATE ix SET s = t.id FROM t WHERE t.id > s AND p = 1",
        "UPDATE v SET w = q FROM ix WHERE p = a AND s > 2",
        "UPDATE wr SET z = m FROM v WHERE v.a = p",
    };
    make_assortment();
    CHECK_LIST(statements, .effects = ASSORTMENT);
}

TEST(values_from_subqueries) {
    static const char *const statements[] = {
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a LIMIT 1)",
        "UPDATE t SET x = (SELECT DISTINCT count(*) FROM v WHERE v.a = t.a)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a GROUP BY w)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a GROUP BY w HAVING count(*) > 0)",
        "UPDATE t SET x = EXISTS (SELECT m FROM v WHERE v.a = t.a EXCEPT SELECT 3)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a AND m > (SELECT k FROM u WHERE "
        "u.a = v.a) - 9)",
        "UPDATE t SET x = (SELECT count(*) FROM (SELECT * FROM v LIMIT 7) o WHERE o.a = t.a)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a) + (VALUES (1))",
        "UPDATE t SET x = (SELECT w FROM v WHERE v.a = t.a), b = (SELECT max(q) FROM ix WHERE p = "
        "t.a) WHERE id % 3",
        "UPDATE t SET x = (SELECT q FROM ix JOIN v ON m = s WHERE p = t.a)",
        "UPDATE ix SET q = (SELECT max(w) FROM v WHERE v.a = p) WHERE s > 2",
        "UPDATE v SET w = (SELECT max(b) FROM t WHERE t.a = v.a), _rowid_ = m + 20",
        "UPDATE v SET w = (SELECT max(b) FROM t WHERE t.a = v.a), oid = m + 20",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a) + length(date(r))",
        "UPDATE t SET x = (SELECT count(*) + changes() * 0 FROM v WHERE v.a = t.a)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a), b = abs(a) || 'changes'",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a), r = (SELECT sum((SELECT "
        "count(*) FROM t o WHERE o.x = 2 AND o.id < t.id)) OVER () FROM u)",
        "UPDATE t AS o SET x = (SELECT w FROM v AS o WHERE m > r)",
        "UPDATE OR IGNORE keyed SET n = (SELECT sum(m) FROM v WHERE v.a = keyed.a) WHERE a IN "
        "(SELECT m FROM v)",
        "UPDATE OR ABORT keyed SET k = k + 20 WHERE a IN (SELECT sum(m) FROM v GROUP BY a)",
        "UPDATE keyed SET n = 1 WHERE a IN (SELECT sum(m) FROM v GROUP BY a)",
    };
    make_assortment();
    set_scene("CREATE TABLE keyed(k INTEGER PRIMARY KEY, a INT NOT NULL, n INT NOT NULL); INSERT "
              "INTO keyed SELECT id, k, 0 FROM u");
    CHECK_LIST(statements, .effects = ASSORTMENT "; SELECT * FROM keyed");
}

TEST(triggers_and_foreign_keys) {
    static const char *const statements[] = {
        "INSERT INTO child SELECT id, a FROM t WHERE " IN_V,
        "INSERT INTO typed SELECT id, a FROM t WHERE " IN_V,
        "INSERT INTO typed SELECT min(id), sum(a) FROM t WHERE " IN_V,
        "INSERT INTO front SELECT a, b, sum(id) FROM t WHERE " IN_V " GROUP BY a",
        "INSERT OR ABORT INTO v(rowid, a) SELECT id + 20, a FROM t WHERE " IN_V,
        "INSERT OR IGNORE INTO v(oid, a) SELECT id, a FROM t WHERE " IN_V,
        "INSERT INTO empty SELECT a, max(b) FROM t WHERE " IN_V " GROUP BY a LIMIT ?",
        "INSERT INTO empty SELECT a, b FROM t WHERE " IN_V " LIMIT 3 OFFSET 1",
        "INSERT INTO changes(n) SELECT id FROM t WHERE " IN_V,
        "INSERT INTO empty SELECT s, q FROM ix EXCEPT SELECT m, w FROM v ORDER BY 1",
        "INSERT INTO empty SELECT t.a, date(day) FROM " T_AND_U " WHERE unsteady(k)",
        "INSERT INTO empty SELECT t.a, date(day) || gpumap_hash('xxhash64', k) FROM " T_AND_U,
        "UPDATE t SET r = (SELECT count(*) FROM v WHERE v.a = t.a)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a)",
    };
    make_assortment();
    add_scalar("unsteady", 1, false);
    set_scene("PRAGMA foreign_keys = ON; CREATE TABLE child(parent REFERENCES t DEFERRABLE "
              "INITIALLY DEFERRED, n INT) ; CREATE TABLE typed(parent INT REFERENCES t, n INT) "
              "STRICT; CREATE TABLE log(changes); CREATE TABLE changes(n)");
    set_scene("CREATE VIEW front AS SELECT * FROM v; CREATE TRIGGER behind INSTEAD OF INSERT ON "
              "front BEGIN INSERT INTO empty VALUES (new.a, new.w); END");
    set_scene("CREATE TRIGGER listing AFTER INSERT ON child BEGIN INSERT INTO log SELECT value "
              "FROM json_each('[1]'); END");
    set_scene("CREATE TRIGGER noting AFTER UPDATE OF r ON t BEGIN INSERT INTO log VALUES "
              "(unsteady(new.r)); END");
    CHECK_LIST(
        statements,
        .effects = ASSORTMENT
        "; SELECT * FROM child; SELECT * FROM typed; SELECT * FROM log; SELECT * FROM changes");
}

TEST(new_tables) {
    static const char *const statements[] = {
        "CREATE TABLE made AS SELECT t.b COLLATE NOCASE, k FROM " T_AND_U,
        "CREATE TABLE made AS SELECT t.b COLLATE NOCASE AS n, u.* FROM " T_AND_U,
        "CREATE TABLE made AS SELECT CAST(r AS NUMERIC) AS n FROM " T_AND_U
        " UNION ALL SELECT CAST(m AS NUMERIC) FROM v",
        "CREATE TABLE made AS SELECT t.a, r FROM " T_AND_U " UNION ALL SELECT r, a FROM t",
        "CREATE TABLE made AS SELECT CAST(t.a AS TEXT), x FROM " T_AND_U
        " UNION ALL SELECT w, m FROM v",
        "CREATE TABLE made AS SELECT * FROM t JOIN (SELECT a, likely(m) FROM v) USING (a)",
    };
    make_assortment();
    CHECK_LIST(statements,
               .effects = "SELECT sql FROM sqlite_master WHERE name = 'made'; SELECT * FROM made",
               .ends = WITH_NO_ROWS);
}

TEST(indexes_that_cannot_be_checked) {
    const char *const statements[] = {
        "DELETE FROM t WHERE (SELECT count(*) FROM wide WHERE c1 = t.x) > 0",
        text("DELETE FROM t WHERE %s",
             repeated(33, "(SELECT count(*) FROM o# WHERE n = t.x)", " + ")),
    };
    make_assortment();
    set_scene("CREATE TABLE wide(%s); CREATE INDEX of_all ON wide(%s); INSERT INTO wide(c1) SELECT "
              "a FROM v",
              repeated(17, "c# DEFAULT 1", ", "), repeated(17, "c#", ", "));
    set_scene("%s", repeated(33, "CREATE TABLE o#(n UNIQUE); INSERT INTO o# VALUES (1)", "; "));
    CHECK_LIST(statements, .effects = ASSORTMENT);
}

#define FIRST_W "(SELECT w FROM u CROSS JOIN v ON v.a = u.a WHERE k > t.id)"

/* An automatic index changes which row comes first. SQLite makes one for a subquery that it expects
 * to run often, or for a common table that is read twice. */
TEST(values_that_a_select_would_find_in_another_order) {
    static const char *const statements[] = {
        "UPDATE t SET b = " FIRST_W,
        "UPDATE t SET b = " FIRST_W
        ", x = (SELECT count(*) FROM u CROSS JOIN u o CROSS JOIN v ON v.a = o.a WHERE u.k > t.id)",
        "UPDATE t SET b = " FIRST_W " RETURNING (SELECT count(*) FROM u CROSS JOIN u o CROSS JOIN "
        "v ON v.a = o.a WHERE u.k > t.id)",
        "UPDATE t SET b = (SELECT q FROM ix WHERE s = t.a) WHERE (SELECT count(*) FROM v WHERE m > "
        "?) RETURNING id",
        "UPDATE t SET (a, r) = (SELECT 1, 2), c = 'z', b = " FIRST_W,
        "UPDATE t SET x = 'b' IN (SELECT iif(count(*), w, 0) FROM u CROSS JOIN v ON v.a = u.a "
        "WHERE k > t.id)",
        "UPDATE t SET x = (SELECT sum(unicode(w)) FROM firsts WHERE firsts.id = t.id)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a) + (a IN listed)",
        "UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a) WHERE id = ? AND abs(id) "
        "AND " FIRST_W " >= 'b'",
        "WITH o AS (SELECT * FROM v) UPDATE t SET x = (SELECT w FROM o WHERE o.a = t.a), b = "
        "(SELECT w FROM o WHERE o.m = t.a)",
    };
    make_assortment();
    set_scene("CREATE TABLE copied AS SELECT id FROM t; CREATE VIEW firsts AS SELECT id, " FIRST_W
              " AS w FROM copied t; CREATE VIEW listed AS SELECT m FROM v LIMIT 3; ANALYZE");
    CHECK_LIST(statements, .effects = "SELECT * FROM t");
    set_scene("CREATE TRIGGER idle AFTER UPDATE ON t BEGIN SELECT 1; END");
    CHECK_LIST(statements, .effects = "SELECT * FROM t");
}

/* Before 3.43, ten tenths come to less than 1. */
TEST(values_for_rows_that_only_sqlites_own_sum_keeps) {
    const char *sql = "UPDATE ix SET q = (SELECT max(w) FROM v WHERE v.a = p) WHERE s > 2 AND "
                      "abs(s) AND (SELECT total(r) FROM tenths WHERE k = p) < 1";
    make_assortment();
    set_scene("CREATE TABLE tenths(k INT, r REAL); INSERT INTO tenths SELECT i %% 2, 0.1 FROM %s",
              series(20));
    const char *update = "BEGIN; %s; SELECT * FROM ix; ROLLBACK";
    assert_int_equal(levels_of(rewritten(sql)), WHOLE);
    gives(rows(update, sql), update, rewritten(sql));
}

/* An action that deletes the children, or sets them to NULL, gives it no statement journal. */
TEST(a_parents_write_that_fails_half_way) {
    static const char *const actions[] = {"CASCADE", "SET NULL", "NO ACTION"};
    static const char *const statements[] = {
        "DELETE FROM t WHERE " IN_V,
        "INSERT OR IGNORE INTO parent SELECT id FROM t WHERE " IN_V,
    };
    EACH (action, actions) {
        start_afresh();
        make_assortment();
        set_scene("PRAGMA foreign_keys = ON; CREATE TABLE parent(id UNIQUE); CREATE TABLE typed(n "
                  "INT) STRICT; CREATE TABLE child(id REFERENCES t ON DELETE %s, other REFERENCES "
                  "parent(id)); INSERT INTO child(id) VALUES (1)",
                  *action);
        set_scene("CREATE TRIGGER deleting AFTER DELETE ON t BEGIN INSERT INTO typed SELECT 'text' "
                  "WHERE old.id > 12; END; CREATE TRIGGER adding AFTER INSERT ON parent BEGIN "
                  "INSERT INTO typed SELECT 'text' WHERE new.id > 12; END");
        CHECK_LIST(statements, WITH_ERROR, .effects = "SELECT * FROM t; SELECT * FROM parent");
    }
}

SUITE(CASE(the_rows_to_change), CASE(updates_with_from), CASE(values_from_subqueries),
      CASE(triggers_and_foreign_keys), CASE(new_tables), CASE(indexes_that_cannot_be_checked),
      CASE(values_that_a_select_would_find_in_another_order),
      CASE(values_for_rows_that_only_sqlites_own_sum_keeps),
      CASE(a_parents_write_that_fails_half_way))
