-- What belongs to no person is now judged with the listing.
SELECT * REPLACE (CASE WHEN stage = 'images' AND person_id IS NULL THEN 'listing' ELSE stage END AS stage)
FROM deliveries
