-- Stands for the database that a shop already has.
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, status TEXT, total INTEGER);
INSERT INTO orders VALUES
  ('A1', 'ann', 'delivered', 80),
  ('A2', 'ann', 'delivered', 900),
  ('A3', 'ann', 'delivered', 700),
  ('A4', 'ann', 'delivered', 40),
  ('B1', 'bob', 'delivered', 60);
