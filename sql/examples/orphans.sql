.load ./gpumap
.bail on
-- Delete the orders whose customer is gone.
-- For more orders: gpumap -cmd '.parameter set @rows 4000000' < orphans.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-shop.db' AS shop;
DROP TABLE IF EXISTS shop.customers;
DROP TABLE IF EXISTS shop.orders;
DROP TABLE IF EXISTS shop.plain;
CREATE TABLE shop.customers(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE shop.orders(id INTEGER PRIMARY KEY, customer_id INTEGER, cents INTEGER);
INSERT INTO customers
SELECT value, 'customer ' || value FROM size, generate_series(1, n / 2) WHERE value % 500 <> 0;
INSERT INTO orders
SELECT value, value * 2654435761 % (n / 2) + 1, value % 10000 FROM size, generate_series(1, n);
INSERT INTO orders(customer_id, cents) VALUES (NULL, 300);
CREATE TABLE shop.plain AS SELECT * FROM orders;

-- The job. NOT EXISTS also takes the order with a NULL customer, which NOT IN would leave.
.timer on
DELETE FROM orders WHERE NOT EXISTS (SELECT 1 FROM customers c WHERE c.id = customer_id);
.timer off
SELECT changes() || ' orphaned orders deleted';

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
DELETE FROM plain WHERE NOT EXISTS (SELECT 1 FROM customers c WHERE c.id = customer_id);
.timer off

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM orders) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT id FROM plain EXCEPT SELECT id FROM orders);
