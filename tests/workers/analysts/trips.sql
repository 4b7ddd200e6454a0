-- daily summary
SELECT date_trunc('day', pickup_time)::date AS "Day", COUNT(1) AS "Trips", SUM(fare + COALESCE(tip, 0)) AS "Gross"
FROM trips
WHERE status = 'completed'
GROUP BY "Day"
ORDER BY "Day" DESC
LIMIT 14;

-- cancellation rate by city and cause
SELECT t.city,
       ROUND(100.0 * SUM(IF(t.status = 'rider_cancelled', 1, 0)) / COUNT(*), 2) AS by_rider,
       ROUND(100.0 * SUM(IF(t.status = 'driver_cancelled', 1, 0)) / COUNT(*), 2) AS by_driver
FROM trips AS t
GROUP BY t.city
ORDER BY by_rider + by_driver DESC;

-- mean length of a trip
SELECT vehicle, AVG(date_diff('minute', pickup_time, dropoff_time)) AS minutes
FROM trips
WHERE status = 'completed'
GROUP BY vehicle;

-- tips as a share of fares
SELECT payment_type, avg(tip / fare) AS mean_share, sum(tip) / sum(fare) AS overall_share, count(*) FILTER (tip > 0) AS tipped
FROM trips
WHERE fare > 0
GROUP BY payment_type
ORDER BY 1;

-- busiest routes
SELECT pickup_zone, dropoff_zone, count(*) AS trips
FROM trips
GROUP BY pickup_zone, dropoff_zone
ORDER BY trips DESC
LIMIT 5;

-- top earning drivers
SELECT driver_id, count(*) AS trips, round(sum(fare), 2) AS fares, round(avg(rating), 2) AS rating
FROM trips
WHERE status = 'completed'
GROUP BY driver_id
ORDER BY fares DESC
LIMIT 10;

-- parts of the day in Chicago
SELECT CASE WHEN h BETWEEN 6 AND 9 THEN 'morning' WHEN h BETWEEN 16 AND 19 THEN 'evening' ELSE 'off-peak' END AS part,
       count(*) AS trips, avg(surge) AS surge
FROM (SELECT hour(pickup_time AT TIME ZONE 'America/Chicago') AS h, surge FROM trips WHERE city = 'Chicago') local
GROUP BY part;

-- spread of ratings
SELECT rating, count(*) AS n, repeat('#', (40 * count(*) / max(count(*)) OVER ())::int) AS bar
FROM trips
WHERE rating IS NOT NULL
GROUP BY rating
ORDER BY rating DESC;

-- fare a kilometre
SELECT city, vehicle, quantile_cont(fare / distance_km, 0.5) AS median_rate
FROM trips
WHERE distance_km >= 1 AND fare IS NOT NULL
GROUP BY city, vehicle
ORDER BY city, vehicle;

-- active drivers and riders a week
SELECT weekofyear(pickup_time) AS week, count(DISTINCT driver_id) AS drivers, count(DISTINCT rider_id) AS riders,
       count(*) / count(DISTINCT driver_id) AS trips_a_driver
FROM trips
GROUP BY week
ORDER BY week;

-- May against April
SELECT city,
       sum(fare) FILTER (WHERE month(pickup_time) = 4) AS april,
       sum(fare) FILTER (WHERE month(pickup_time) = 5) AS may,
       may / april - 1 AS growth
FROM trips
GROUP BY city
ORDER BY growth DESC;

-- vehicles as columns
PIVOT (SELECT city, vehicle, fare FROM trips) ON vehicle IN ('standard', 'xl', 'premium') USING sum(fare) GROUP BY city;

-- riders kept from April
WITH april AS (SELECT DISTINCT rider_id FROM trips WHERE pickup_time < '2025-05-01'),
     may AS (SELECT DISTINCT rider_id FROM trips WHERE pickup_time >= '2025-05-01')
SELECT count(*) AS april_riders, count(may.rider_id) AS kept, count(may.rider_id) / count(*) AS retention
FROM april LEFT JOIN may USING (rider_id);

-- riders by number of trips
SELECT least(n, 10) AS trips, count(*) AS riders
FROM (SELECT rider_id, count(*) AS n FROM trips WHERE status = 'completed' GROUP BY rider_id)
GROUP BY 1
ORDER BY 1;

-- quartiles of riders by spending
WITH spend AS (SELECT rider_id, sum(fare) AS spent FROM trips WHERE fare IS NOT NULL GROUP BY 1),
     ranked AS (SELECT *, ntile(4) OVER (ORDER BY spent) AS quartile FROM spend)
SELECT quartile, avg(spent) AS mean_spent FROM ranked GROUP BY quartile ORDER BY quartile;

-- the busiest zone of each city
SELECT * FROM (
    SELECT city, pickup_zone, count(*) AS n, dense_rank() OVER (PARTITION BY city ORDER BY count(*) DESC) AS place
    FROM trips GROUP BY 1, 2
) WHERE place = 1;

-- bands of distance
SELECT CAST(distance_km / 5 AS INTEGER) * 5 AS km, count(*) AS trips, avg(fare) AS fare
FROM trips
GROUP BY km
HAVING count(*) > 20
ORDER BY km;

-- month to date
SELECT pickup_time::date AS day,
       sum(sum(fare)) OVER (PARTITION BY date_trunc('month', pickup_time::date) ORDER BY pickup_time::date) AS month_to_date
FROM trips
GROUP BY pickup_time::date
ORDER BY 1;

-- fares above twice the mean
SELECT count(*) AS outliers FROM trips WHERE fare > 2 * (SELECT avg(fare) FROM trips);

-- commonest way to pay
SELECT city, mode(payment_type) AS usual, bool_or(surge >= 2) AS has_doubled, max(passengers) AS most_passengers
FROM trips
GROUP BY city;

-- net flow of each zone
WITH pickups AS (SELECT pickup_zone AS zone, count(*) AS n FROM trips GROUP BY 1),
     dropoffs AS (SELECT dropoff_zone AS zone, count(*) AS n FROM trips GROUP BY 1)
SELECT zone, coalesce(d.n, 0) - coalesce(p.n, 0) AS net
FROM pickups p FULL OUTER JOIN dropoffs d USING (zone)
ORDER BY abs(net) DESC, zone
LIMIT 10;

-- the range of the data
SELECT min(pickup_time) AS first, max(pickup_time) AS last, max(pickup_time)::date - min(pickup_time)::date AS days,
       count(*) AS n, count(rating) AS rated, count(*) - count(fare) AS unpaid
FROM trips;

-- surge by quarter of an hour on one evening
SELECT strftime(time_bucket(INTERVAL 15 MINUTE, pickup_time), '%H:%M') AS slot, count(*) AS trips, max(surge) AS peak
FROM trips
WHERE pickup_time BETWEEN TIMESTAMP '2025-05-16 17:00' AND TIMESTAMP '2025-05-16 21:00'
GROUP BY slot
ORDER BY slot;

-- drivers with poor ratings
SELECT count(*) AS drivers
FROM (SELECT driver_id FROM trips GROUP BY driver_id HAVING count(rating) >= 10 AND avg(rating) < 4.3) poor;

-- each city against all
SELECT city, avg(fare) AS fare, avg(fare) - (SELECT avg(fare) FROM trips) AS difference
FROM trips
GROUP BY city
UNION ALL
SELECT 'All', avg(fare), 0 FROM trips
ORDER BY fare DESC;

-- interquartile range of fares
SELECT vehicle,
       percentile_cont(0.75) WITHIN GROUP (ORDER BY fare) - percentile_cont(0.25) WITHIN GROUP (ORDER BY fare) AS iqr,
       var_pop(fare) AS variance
FROM trips
GROUP BY vehicle;

-- riders who tried premium and never came back to it
SELECT count(*) AS riders FROM (
    SELECT rider_id FROM trips WHERE vehicle = 'premium' AND pickup_time::date <= '2025-04-15'
    EXCEPT
    SELECT rider_id FROM trips WHERE vehicle = 'premium' AND pickup_time::date > '2025-04-15'
) gone;

-- days below their weekday's mean
WITH daily AS (SELECT CAST(pickup_time AS DATE) AS day, count(*) AS n FROM trips GROUP BY 1)
SELECT day, n FROM daily d
WHERE n < 0.95 * (SELECT avg(n) FROM daily o WHERE dayofweek(o.day) = dayofweek(d.day))
ORDER BY day;

-- trips within one zone, weighted by passengers
SELECT upper(left(city, 3)) AS code,
       avg((pickup_zone = dropoff_zone)::int) AS local_share,
       sum(distance_km * passengers) / sum(passengers) AS km_a_passenger
FROM trips
WHERE status NOT LIKE '%cancelled' AND (vehicle = 'xl' OR passengers > 1)
GROUP BY 1
ORDER BY 1;

-- days from a rider's first trip to the last
SELECT median(date_diff('day', first_trip, last_trip)) AS median_days, count(*) AS riders
FROM (SELECT rider_id, min(pickup_time) AS first_trip, max(pickup_time) AS last_trip FROM trips GROUP BY rider_id HAVING count(*) > 1);
