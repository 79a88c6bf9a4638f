"""The 22 statements derived from TPC-H.

They are written to the definitions in the specification of the Transaction Processing Performance
Council. This is not an audited run, and its figures cannot be compared with published ones.
Quantities are whole, so their sums are exact on every engine.
"""

from __future__ import annotations

import re
from dataclasses import replace

from harness.data import SCALE_1, SCALE_10
from harness.report import at_least, at_most

from . import Statement
from . import tpch_constants as constants

IN_SQLITE = [
    Statement(
        "Q1",
        """SELECT l_returnflag, l_linestatus,
            sum(l_quantity) AS quantity,
            sum(l_extendedprice) AS price,
            sum(l_extendedprice * (1 - l_discount)) AS discounted,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS charged,
            avg(l_quantity) AS mean_quantity,
            avg(l_extendedprice) AS mean_price,
            avg(l_discount) AS mean_discount,
            count(*) AS items
        FROM lineitem
        WHERE l_shipdate <= '{last_day}'
        GROUP BY l_returnflag, l_linestatus
        ORDER BY l_returnflag, l_linestatus""",
        constants.q1,
        sums=(3, 4, 5, 7, 8),
        first_over_sqlite=[at_least(15, "cpu", SCALE_1)],
        warm_over_duck=[at_least(1, "cpu", SCALE_1)],
        warm_ms=[at_most(5, "gpu", SCALE_10)],
    ),
    Statement(
        "Q2",
        """SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
        FROM part, supplier, partsupp, nation, region
        WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey
            AND p_size = {size} AND p_type LIKE '%{metal}'
            AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = '{region}'
            AND ps_supplycost = (
                SELECT min(ps_supplycost)
                FROM partsupp, supplier, nation, region
                WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey
                    AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey
                    AND r_name = '{region}')
        ORDER BY s_acctbal DESC, n_name, s_name, p_partkey
        LIMIT 100""",
        constants.q2,
    ),
    Statement(
        "Q3",
        """SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue,
            o_orderdate, o_shippriority
        FROM customer, orders, lineitem
        WHERE c_mktsegment = '{segment}' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < '{day}' AND l_shipdate > '{day}'
        GROUP BY l_orderkey, o_orderdate, o_shippriority
        ORDER BY revenue DESC, o_orderdate
        LIMIT 10""",
        constants.q3,
        sums=(1,),
    ),
    Statement(
        "Q4",
        """SELECT o_orderpriority, count(*) AS late_orders
        FROM orders
        WHERE o_orderdate >= '{start}' AND o_orderdate < '{end}'
            AND EXISTS (
                SELECT * FROM lineitem
                WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate)
        GROUP BY o_orderpriority
        ORDER BY o_orderpriority""",
        constants.q4,
    ),
    Statement(
        "Q5",
        """SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
        FROM customer, orders, lineitem, supplier, nation, region
        WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey
            AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey
            AND n_regionkey = r_regionkey AND r_name = '{region}'
            AND o_orderdate >= '{start}' AND o_orderdate < '{end}'
        GROUP BY n_name
        ORDER BY revenue DESC""",
        constants.q5,
        sums=(1,),
    ),
    Statement(
        "Q6",
        """SELECT sum(l_extendedprice * l_discount) AS revenue
        FROM lineitem
        WHERE l_shipdate >= '{start}' AND l_shipdate < '{end}'
            AND l_discount BETWEEN {least} AND {most} AND l_quantity < {quantity}""",
        constants.q6,
        sums=(0,),
        first_over_sqlite=[at_least(3, "cpu", SCALE_1)],
        warm_over_duck=[at_least(1, "cpu", SCALE_1)],
        warm_ms=[at_most(2, "gpu", SCALE_10)],
    ),
    Statement(
        "Q7",
        """SELECT seller, buyer, ship_year, sum(volume) AS revenue
        FROM (
            SELECT n1.n_name AS seller, n2.n_name AS buyer,
                CAST(strftime('%Y', l_shipdate) AS INTEGER) AS ship_year,
                l_extendedprice * (1 - l_discount) AS volume
            FROM supplier, lineitem, orders, customer, nation n1, nation n2
            WHERE s_suppkey = l_suppkey AND o_orderkey = l_orderkey AND c_custkey = o_custkey
                AND s_nationkey = n1.n_nationkey AND c_nationkey = n2.n_nationkey
                AND ((n1.n_name = '{one}' AND n2.n_name = '{other}')
                    OR (n1.n_name = '{other}' AND n2.n_name = '{one}'))
                AND l_shipdate BETWEEN '1995-01-01' AND '1996-12-31') AS shipments
        GROUP BY seller, buyer, ship_year
        ORDER BY seller, buyer, ship_year""",
        constants.q7,
        sums=(3,),
    ),
    Statement(
        "Q8",
        """SELECT order_year,
            sum(CASE WHEN seller = '{nation}' THEN volume ELSE 0 END) / sum(volume) AS share
        FROM (
            SELECT CAST(strftime('%Y', o_orderdate) AS INTEGER) AS order_year,
                l_extendedprice * (1 - l_discount) AS volume, n2.n_name AS seller
            FROM part, supplier, lineitem, orders, customer, nation n1, nation n2, region
            WHERE p_partkey = l_partkey AND s_suppkey = l_suppkey AND l_orderkey = o_orderkey
                AND o_custkey = c_custkey AND c_nationkey = n1.n_nationkey
                AND n1.n_regionkey = r_regionkey AND r_name = '{region}'
                AND s_nationkey = n2.n_nationkey
                AND o_orderdate BETWEEN '1995-01-01' AND '1996-12-31'
                AND p_type = '{type}') AS market
        GROUP BY order_year
        ORDER BY order_year""",
        constants.q8,
        sums=(1,),
    ),
    Statement(
        "Q9",
        """SELECT seller, order_year, sum(amount) AS profit
        FROM (
            SELECT n_name AS seller, CAST(strftime('%Y', o_orderdate) AS INTEGER) AS order_year,
                l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity AS amount
            FROM part, supplier, lineitem, partsupp, orders, nation
            WHERE s_suppkey = l_suppkey AND ps_suppkey = l_suppkey AND ps_partkey = l_partkey
                AND p_partkey = l_partkey AND o_orderkey = l_orderkey
                AND s_nationkey = n_nationkey AND p_name LIKE '%{colour}%') AS margins
        GROUP BY seller, order_year
        ORDER BY seller, order_year DESC""",
        constants.q9,
        sums=(2,),
    ),
    Statement(
        "Q10",
        """SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue,
            c_acctbal, n_name, c_address, c_phone, c_comment
        FROM customer, orders, lineitem, nation
        WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate >= '{start}' AND o_orderdate < '{end}'
            AND l_returnflag = 'R' AND c_nationkey = n_nationkey
        GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
        ORDER BY revenue DESC
        LIMIT 20""",
        constants.q10,
        sums=(2,),
    ),
    Statement(
        "Q11",
        """SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS worth
        FROM partsupp, supplier, nation
        WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = '{nation}'
        GROUP BY ps_partkey
        HAVING sum(ps_supplycost * ps_availqty) > (
            SELECT sum(ps_supplycost * ps_availqty) * {fraction}
            FROM partsupp, supplier, nation
            WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = '{nation}')
        ORDER BY worth DESC""",
        constants.q11,
        sums=(1,),
        may_tie=True,
    ),
    Statement(
        "Q12",
        """SELECT l_shipmode,
            sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH'
                THEN 1 ELSE 0 END) AS pressing,
            sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH'
                THEN 1 ELSE 0 END) AS ordinary
        FROM orders, lineitem
        WHERE o_orderkey = l_orderkey AND l_shipmode IN ('{one}', '{other}')
            AND l_commitdate < l_receiptdate AND l_shipdate < l_commitdate
            AND l_receiptdate >= '{start}' AND l_receiptdate < '{end}'
        GROUP BY l_shipmode
        ORDER BY l_shipmode""",
        constants.q12,
    ),
    Statement(
        "Q13",
        """SELECT placed, count(*) AS customers
        FROM (
            SELECT c_custkey, count(o_orderkey) AS placed
            FROM customer LEFT OUTER JOIN orders
                ON c_custkey = o_custkey AND o_comment NOT LIKE '%{adjective}%{noun}%'
            GROUP BY c_custkey) AS counts
        GROUP BY placed
        ORDER BY customers DESC, placed DESC""",
        constants.q13,
    ),
    Statement(
        "Q14",
        """SELECT 100.00
            * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END)
            / sum(l_extendedprice * (1 - l_discount)) AS promoted
        FROM lineitem, part
        WHERE l_partkey = p_partkey AND l_shipdate >= '{start}' AND l_shipdate < '{end}'""",
        constants.q14,
        sums=(0,),
    ),
    Statement(
        "Q15",
        """WITH earnings(supplier_key, revenue) AS (
            SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount))
            FROM lineitem
            WHERE l_shipdate >= '{start}' AND l_shipdate < '{end}'
            GROUP BY l_suppkey)
        SELECT s_suppkey, s_name, s_address, s_phone, revenue
        FROM supplier, earnings
        WHERE s_suppkey = supplier_key AND revenue = (SELECT max(revenue) FROM earnings)
        ORDER BY s_suppkey""",
        constants.q15,
        sums=(4,),
    ),
    Statement(
        "Q16",
        """SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS suppliers
        FROM partsupp, part
        WHERE p_partkey = ps_partkey AND p_brand <> '{brand}' AND p_type NOT LIKE '{type}%'
            AND p_size IN ({sizes})
            AND ps_suppkey NOT IN (
                SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
        GROUP BY p_brand, p_type, p_size
        ORDER BY suppliers DESC, p_brand, p_type, p_size""",
        constants.q16,
    ),
    Statement(
        "Q17",
        """SELECT sum(l_extendedprice) / 7.0 AS yearly
        FROM lineitem, part
        WHERE p_partkey = l_partkey AND p_brand = '{brand}' AND p_container = '{container}'
            AND l_quantity < (
                SELECT 0.2 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey)""",
        constants.q17,
        sums=(0,),
    ),
    Statement(
        "Q18",
        """SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity)
        FROM customer, orders, lineitem
        WHERE o_orderkey IN (
                SELECT l_orderkey FROM lineitem
                GROUP BY l_orderkey HAVING sum(l_quantity) > {quantity})
            AND c_custkey = o_custkey AND o_orderkey = l_orderkey
        GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
        ORDER BY o_totalprice DESC, o_orderdate
        LIMIT 100""",
        constants.q18,
    ),
    Statement(
        "Q19",
        """SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue
        FROM lineitem, part
        WHERE (p_partkey = l_partkey AND p_brand = '{small_brand}'
                AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
                AND l_quantity >= {small_least} AND l_quantity <= {small_most}
                AND p_size BETWEEN 1 AND 5
                AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
            OR (p_partkey = l_partkey AND p_brand = '{medium_brand}'
                AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
                AND l_quantity >= {medium_least} AND l_quantity <= {medium_most}
                AND p_size BETWEEN 1 AND 10
                AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
            OR (p_partkey = l_partkey AND p_brand = '{large_brand}'
                AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG')
                AND l_quantity >= {large_least} AND l_quantity <= {large_most}
                AND p_size BETWEEN 1 AND 15
                AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')""",
        constants.q19,
        sums=(0,),
    ),
    Statement(
        "Q20",
        """SELECT s_name, s_address
        FROM supplier, nation
        WHERE s_suppkey IN (
                SELECT ps_suppkey FROM partsupp
                WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE '{colour}%')
                    AND ps_availqty > (
                        SELECT 0.5 * sum(l_quantity) FROM lineitem
                        WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
                            AND l_shipdate >= '{start}' AND l_shipdate < '{end}'))
            AND s_nationkey = n_nationkey AND n_name = '{nation}'
        ORDER BY s_name""",
        constants.q20,
    ),
    Statement(
        "Q21",
        """SELECT s_name, count(*) AS waits
        FROM supplier, lineitem l1, orders, nation
        WHERE s_suppkey = l1.l_suppkey AND o_orderkey = l1.l_orderkey AND o_orderstatus = 'F'
            AND l1.l_receiptdate > l1.l_commitdate
            AND EXISTS (
                SELECT * FROM lineitem l2
                WHERE l2.l_orderkey = l1.l_orderkey AND l2.l_suppkey <> l1.l_suppkey)
            AND NOT EXISTS (
                SELECT * FROM lineitem l3
                WHERE l3.l_orderkey = l1.l_orderkey AND l3.l_suppkey <> l1.l_suppkey
                    AND l3.l_receiptdate > l3.l_commitdate)
            AND s_nationkey = n_nationkey AND n_name = '{nation}'
        GROUP BY s_name
        ORDER BY waits DESC, s_name
        LIMIT 100""",
        constants.q21,
    ),
    Statement(
        "Q22",
        """SELECT code, count(*) AS customers, sum(c_acctbal) AS balance
        FROM (
            SELECT substr(c_phone, 1, 2) AS code, c_acctbal
            FROM customer
            WHERE substr(c_phone, 1, 2) IN ({codes})
                AND c_acctbal > (
                    SELECT avg(c_acctbal) FROM customer
                    WHERE c_acctbal > 0.00 AND substr(c_phone, 1, 2) IN ({codes}))
                AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)) AS idle
        GROUP BY code
        ORDER BY code""",
        constants.q22,
        sums=(2,),
    ),
]


def in_duck(sql: str) -> str:
    """DuckDB's sums of reals vary from one scan to the next, so Q15 must add them only once."""
    sql = re.sub(r"CAST\(strftime\('%Y', (\w+)\) AS INTEGER\)", r"year(\1)", sql)
    return re.sub(r"^(WITH .*? AS)", r"\1 MATERIALIZED", sql)


def at_scale(rows: int) -> list[Statement]:
    """Q11's fraction shrinks as the scale grows."""
    fraction = f"{0.0001 * SCALE_1 / rows:.10f}"
    texts = {each.name: each.sql.replace("{fraction}", fraction) for each in IN_SQLITE}
    return [
        replace(each, sql=texts[each.name], for_duck=in_duck(texts[each.name]))
        for each in IN_SQLITE
    ]
