CREATE TABLE trips AS SELECT value AS id, value % 100 AS zone, 0 AS fare FROM range(10000);
ALTER TABLE trips CLUSTER BY (zone, id);
OPTIMIZE trips FULL;
DELETE FROM trips WHERE zone = 7;
UPDATE trips SET fare = 1 WHERE zone = 8;
MERGE INTO trips USING (VALUES (0, 0, 5), (10000, 0, 5)) AS new (id, zone, fare) ON trips.id = new.id
    WHEN MATCHED THEN UPDATE SET *
    WHEN NOT MATCHED THEN INSERT *;
SELECT count(*), sum(fare) FROM trips;
