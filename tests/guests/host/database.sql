-- A table of 6,000 blocks, in which neighbouring values of `shuffled` lie far apart.
CREATE TABLE orders WITH (fillfactor = 10) AS
    SELECT id, row_number() OVER (ORDER BY md5(id::text))::int AS shuffled, md5(id::text) AS token
    FROM generate_series(1, 66000) id ORDER BY id;
CREATE INDEX ON orders (shuffled);
VACUUM (FREEZE, ANALYZE);
