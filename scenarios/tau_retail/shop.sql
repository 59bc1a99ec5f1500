-- An invented shop. It runs as it is on SQLite, PostgreSQL, MariaDB and MySQL.
CREATE TABLE orders (
  id varchar(40) PRIMARY KEY, user_id varchar(40), status varchar(40), items json, payments json
);
CREATE TABLE variants (
  id varchar(40) PRIMARY KEY, product_id varchar(40), available boolean, price decimal(10, 2)
);
CREATE TABLE payment_methods (
  id varchar(40) PRIMARY KEY, user_id varchar(40), source varchar(40), balance decimal(10, 2)
);

INSERT INTO orders VALUES
  ('#1', 'nora', 'pending', '[{"item_id": "red", "product_id": "lamp", "price": 40}]',
   '[{"type": "payment", "amount": 40, "method": "card"}]'),
  ('#2', 'nora', 'delivered', '[{"item_id": "red", "product_id": "lamp", "price": 40}]',
   '[{"type": "payment", "amount": 40, "method": "card"}]'),
  ('#3', 'ivo', 'pending', '[]', '[]');
INSERT INTO variants VALUES
  ('red', 'lamp', true, 40), ('blue', 'lamp', true, 45.10), ('gold', 'lamp', true, 45.11),
  ('green', 'lamp', false, 40), ('kettle', 'kettle', true, 40);
INSERT INTO payment_methods VALUES
  ('card', 'nora', 'credit_card', NULL), ('gift', 'nora', 'gift_card', 5.10);
