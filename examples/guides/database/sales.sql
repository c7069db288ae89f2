-- A made-up sales database, for docs/guides/database.md.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE invoices (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    due TEXT NOT NULL,
    total INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'paid', 'overdue'))
);

INSERT INTO customers VALUES (1, 'Ada Lindqvist'), (2, 'Marcus Bell'), (3, 'Ravi Menon');
INSERT INTO invoices VALUES
    (101, 1, '2026-01-15', 1200, 'paid'),
    (102, 1, '2026-02-20', 450, 'open'),
    (103, 2, '2026-03-05', 800, 'open'),
    (104, 2, '2026-04-30', 150, 'open'),
    (105, 3, '2026-02-01', 300, 'paid');
