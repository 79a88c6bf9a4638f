"""The 13 statements derived from the Star Schema Benchmark, by O'Neil, O'Neil and Chen.

Run 0 has the constants of its definition. Later runs have others that keep about as many rows.
"""

from __future__ import annotations

from . import Constants, Statement, turn
from .geography import NATIONS, REGIONS

YEARS = range(1992, 1998)  # 1998 has orders for only seven months.
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CATEGORIES = [f"MFGR#{maker}{number}" for maker in range(1, 6) for number in range(1, 6)]


def band(name: str, least: int, width: int) -> Constants:
    return {f"least_{name}": least, f"most_{name}": least + width - 1}


def q1_1(run: int) -> Constants:
    return {
        "year": turn(YEARS, 1993, run),
        **band("discount", 1 + run % 8, 3),
        "below": 25 + run % 5,
    }


def q1_2(run: int) -> Constants:
    month = 100 * turn(YEARS, 1994, run) + 1 + run % 12
    return {
        "month": month,
        **band("discount", 4 + run % 5, 3),
        **band("quantity", 26 + run % 15, 10),
    }


def q1_3(run: int) -> Constants:
    bands = {**band("discount", 5 + run % 4, 3), **band("quantity", 26 + run % 15, 10)}
    return {"year": turn(YEARS, 1994, run), "week": 6 + run % 40, **bands}


def q2_1(run: int) -> Constants:
    return {"category": turn(CATEGORIES, "MFGR#12", run), "region": turn(REGIONS, "AMERICA", run)}


def q2_2(run: int) -> Constants:
    return {"category": turn(CATEGORIES, "MFGR#22", run), "region": turn(REGIONS, "ASIA", run)}


def q2_3(run: int) -> Constants:
    return {"category": turn(CATEGORIES, "MFGR#22", run), "region": turn(REGIONS, "EUROPE", run)}


def q3(run: int) -> Constants:
    return {
        "region": turn(REGIONS, "ASIA", run),
        "nation": turn(NATIONS, "UNITED STATES", run),
        "city": f"{turn(NATIONS, 'UNITED KINGDOM', run):9.9}",
        "month": f"{turn(MONTHS, 'Dec', run)}{turn(YEARS, 1997, run)}",
        **band("year", 1992 + run % 2, 6),
    }


def q4(run: int) -> Constants:
    makers = range(1, 6)
    nation = turn(NATIONS, "UNITED STATES", 6 * run)
    return {
        "region": turn(REGIONS, "AMERICA", run),
        "nation": nation,
        "one": turn(makers, 1, run + run // 5),
        "other": turn(makers, 2, run + run // 5),
        "category": turn(CATEGORIES, "MFGR#14", run),
        **band("year", turn(YEARS, 1997, run), 2),
    }


STATEMENTS = [
    Statement(
        "Q1.1",
        """SELECT sum(lo_extendedprice * lo_discount) AS revenue
        FROM lineorder, date
        WHERE lo_orderdate = d_datekey AND d_year = {year}
            AND lo_discount BETWEEN {least_discount} AND {most_discount}
            AND lo_quantity < {below}""",
        q1_1,
    ),
    Statement(
        "Q1.2",
        """SELECT sum(lo_extendedprice * lo_discount) AS revenue
        FROM lineorder, date
        WHERE lo_orderdate = d_datekey AND d_yearmonthnum = {month}
            AND lo_discount BETWEEN {least_discount} AND {most_discount}
            AND lo_quantity BETWEEN {least_quantity} AND {most_quantity}""",
        q1_2,
    ),
    Statement(
        "Q1.3",
        """SELECT sum(lo_extendedprice * lo_discount) AS revenue
        FROM lineorder, date
        WHERE lo_orderdate = d_datekey AND d_weeknuminyear = {week} AND d_year = {year}
            AND lo_discount BETWEEN {least_discount} AND {most_discount}
            AND lo_quantity BETWEEN {least_quantity} AND {most_quantity}""",
        q1_3,
    ),
    Statement(
        "Q2.1",
        """SELECT sum(lo_revenue), d_year, p_brand1
        FROM lineorder, date, part, supplier
        WHERE lo_orderdate = d_datekey AND lo_partkey = p_partkey AND lo_suppkey = s_suppkey
            AND p_category = '{category}' AND s_region = '{region}'
        GROUP BY d_year, p_brand1
        ORDER BY d_year, p_brand1""",
        q2_1,
    ),
    Statement(
        "Q2.2",
        """SELECT sum(lo_revenue), d_year, p_brand1
        FROM lineorder, date, part, supplier
        WHERE lo_orderdate = d_datekey AND lo_partkey = p_partkey AND lo_suppkey = s_suppkey
            AND p_brand1 BETWEEN '{category}21' AND '{category}28' AND s_region = '{region}'
        GROUP BY d_year, p_brand1
        ORDER BY d_year, p_brand1""",
        q2_2,
    ),
    Statement(
        "Q2.3",
        """SELECT sum(lo_revenue), d_year, p_brand1
        FROM lineorder, date, part, supplier
        WHERE lo_orderdate = d_datekey AND lo_partkey = p_partkey AND lo_suppkey = s_suppkey
            AND p_brand1 = '{category}39' AND s_region = '{region}'
        GROUP BY d_year, p_brand1
        ORDER BY d_year, p_brand1""",
        q2_3,
    ),
    Statement(
        "Q3.1",
        """SELECT c_nation, s_nation, d_year, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
            AND c_region = '{region}' AND s_region = '{region}'
            AND d_year >= {least_year} AND d_year <= {most_year}
        GROUP BY c_nation, s_nation, d_year
        ORDER BY d_year, revenue DESC""",
        q3,
    ),
    Statement(
        "Q3.2",
        """SELECT c_city, s_city, d_year, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
            AND c_nation = '{nation}' AND s_nation = '{nation}'
            AND d_year >= {least_year} AND d_year <= {most_year}
        GROUP BY c_city, s_city, d_year
        ORDER BY d_year, revenue DESC""",
        q3,
    ),
    Statement(
        "Q3.3",
        """SELECT c_city, s_city, d_year, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
            AND (c_city = '{city}1' OR c_city = '{city}5')
            AND (s_city = '{city}1' OR s_city = '{city}5')
            AND d_year >= {least_year} AND d_year <= {most_year}
        GROUP BY c_city, s_city, d_year
        ORDER BY d_year, revenue DESC""",
        q3,
    ),
    Statement(
        "Q3.4",
        """SELECT c_city, s_city, d_year, sum(lo_revenue) AS revenue
        FROM customer, lineorder, supplier, date
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_orderdate = d_datekey
            AND (c_city = '{city}1' OR c_city = '{city}5')
            AND (s_city = '{city}1' OR s_city = '{city}5')
            AND d_yearmonth = '{month}'
        GROUP BY c_city, s_city, d_year
        ORDER BY d_year, revenue DESC""",
        q3,
    ),
    Statement(
        "Q4.1",
        """SELECT d_year, c_nation, sum(lo_revenue - lo_supplycost) AS profit
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey
            AND lo_orderdate = d_datekey AND c_region = '{region}' AND s_region = '{region}'
            AND (p_mfgr = 'MFGR#{one}' OR p_mfgr = 'MFGR#{other}')
        GROUP BY d_year, c_nation
        ORDER BY d_year, c_nation""",
        q4,
    ),
    Statement(
        "Q4.2",
        """SELECT d_year, s_nation, p_category, sum(lo_revenue - lo_supplycost) AS profit
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey
            AND lo_orderdate = d_datekey AND c_region = '{region}' AND s_region = '{region}'
            AND (d_year = {least_year} OR d_year = {most_year})
            AND (p_mfgr = 'MFGR#{one}' OR p_mfgr = 'MFGR#{other}')
        GROUP BY d_year, s_nation, p_category
        ORDER BY d_year, s_nation, p_category""",
        q4,
    ),
    Statement(
        "Q4.3",
        """SELECT d_year, s_city, p_brand1, sum(lo_revenue - lo_supplycost) AS profit
        FROM date, customer, supplier, part, lineorder
        WHERE lo_custkey = c_custkey AND lo_suppkey = s_suppkey AND lo_partkey = p_partkey
            AND lo_orderdate = d_datekey AND c_region = '{region}' AND s_nation = '{nation}'
            AND (d_year = {least_year} OR d_year = {most_year}) AND p_category = '{category}'
        GROUP BY d_year, s_city, p_brand1
        ORDER BY d_year, s_city, p_brand1""",
        q4,
    ),
]
