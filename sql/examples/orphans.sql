.load ./gpumap
.bail on
-- Delete the orders whose customer is gone, in a transaction that has already changed both tables.
-- For more orders: sqlite3 -cmd '.parameter set @rows 4000000' < orphans.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-shop.db' AS shop;
DROP TABLE IF EXISTS shop.customers;
DROP TABLE IF EXISTS shop.orders;
CREATE TABLE shop.customers(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE shop.orders(id INTEGER PRIMARY KEY, customer_id INTEGER, cents INTEGER);
INSERT INTO customers
SELECT value, 'customer ' || value FROM size, generate_series(1, n / 2) WHERE value % 500 <> 0;
INSERT INTO orders
SELECT value, value * 2654435761 % (n / 2) + 1, value % 10000 FROM size, generate_series(1, n);

CREATE VIRTUAL TABLE temp.customer_ids USING gpumap(id, content='shop.customers');
BEGIN;
-- gpumap sees these uncommitted rows: customer 7's orders will go, and customer 500's will stay.
DELETE FROM customers WHERE id = 7;
INSERT INTO customers VALUES (500, 'restored');
INSERT INTO orders(customer_id, cents) VALUES (7, 100), (500, 200), (NULL, 300);

-- In plain SQL, the orders that should stay.
.timer on
CREATE TEMP TABLE plain AS
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM customers c WHERE c.id = o.customer_id);

-- The job. Like NOT EXISTS, gpumap_anti returns a NULL customer_id; add `key NOT NULL` to keep it.
DELETE FROM orders
WHERE rowid IN (SELECT probe_rowid FROM gpumap_anti('customer_ids', 'orders', 'customer_id'));
.timer off

SELECT changes() || ' orphaned orders deleted';

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with plain SQL" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM orders) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT id FROM plain EXCEPT SELECT id FROM orders);
COMMIT;
