-- requests an hour
SELECT date_trunc('hour', ts) AS hour, count(*) AS requests
FROM requests
GROUP BY hour
ORDER BY hour;

-- classes of status
SELECT (status // 100) || 'xx' AS class, COUNT(*) AS n
FROM requests
GROUP BY 1
ORDER BY 1;

-- error rate in five-minute steps around the outage
SELECT time_bucket(INTERVAL '5 minutes', ts) AS t,
       COUNT(*) AS total,
       SUM(CASE WHEN status >= 500 THEN 1 ELSE 0 END) * 100.0 / COUNT(*) AS error_pct
FROM requests
WHERE ts >= '2025-03-05 13:00:00' AND ts < '2025-03-05 16:00:00'
GROUP BY 1
ORDER BY 1;

-- latency percentiles by host
SELECT host,
       quantile_cont(latency_ms, 0.5) AS p50,
       quantile_cont(latency_ms, 0.95) AS p95,
       quantile_cont(latency_ms, 0.99) AS p99,
       max(latency_ms) AS worst
FROM requests
GROUP BY host
ORDER BY host;

-- slowest routes
SELECT regexp_replace(split_part(url, '?', 1), '/[0-9]+', '/:id', 'g') AS route,
       COUNT(*) AS n,
       PERCENTILE_CONT(0.95) WITHIN GROUP (ORDER BY latency_ms) AS p95
FROM requests
GROUP BY route
HAVING COUNT(*) >= 100
ORDER BY p95 DESC;

-- top URLs
SELECT url, count(*) AS hits FROM requests GROUP BY url ORDER BY hits DESC LIMIT 10;

-- top missing pages
SELECT url, COUNT(*) AS hits
FROM requests
WHERE status = 404 AND url NOT LIKE '/static/%'
GROUP BY 1
ORDER BY 2 DESC
LIMIT 5;

-- heaviest clients
SELECT client_ip, round(sum(bytes_sent) / 1024 / 1024, 2) AS mb
FROM requests
GROUP BY client_ip
ORDER BY sum(bytes_sent) DESC
LIMIT 5;

-- daily visitors without bots
SELECT DATE(ts) AS day, COUNT(DISTINCT client_ip) AS visitors
FROM requests
WHERE user_agent NOT ILIKE '%bot%' AND user_agent NOT LIKE 'curl%'
GROUP BY DATE(ts)
ORDER BY day;

-- browsers
SELECT CASE
           WHEN lower(user_agent) LIKE '%bot%' THEN 'Bot'
           WHEN user_agent LIKE '%Firefox%' THEN 'Firefox'
           WHEN user_agent LIKE '%Chrome%' THEN 'Chrome'
           WHEN user_agent LIKE '%Safari%' THEN 'Safari'
           ELSE 'Other'
       END AS browser,
       count(*) AS requests, count(DISTINCT client_ip) AS clients
FROM requests
GROUP BY browser
ORDER BY requests DESC;

-- referring sites
SELECT regexp_extract(referrer, '^https?://([^/]+)', 1) AS site, count(*) AS visits
FROM requests
WHERE referrer IS NOT NULL AND referrer NOT LIKE '%shop.example%'
GROUP BY 1
ORDER BY 2 DESC;

-- cache hit ratio
SELECT ts::date AS day,
       count(*) FILTER (WHERE cache_status = 'HIT') / count(*) AS hit_ratio,
       sum(bytes_sent) FILTER (WHERE cache_status = 'HIT') / sum(bytes_sent) AS byte_hit_ratio
FROM requests
WHERE method = 'GET'
GROUP BY 1
ORDER BY 1;

-- Apdex
SELECT host,
       (COUNT(CASE WHEN latency_ms <= 200 THEN 1 END) + COUNT(CASE WHEN latency_ms > 200 AND latency_ms <= 800 THEN 1 END) / 2.0) / COUNT(*) AS apdex
FROM requests
GROUP BY host;

-- histogram of latency
SELECT floor(latency_ms / 100) * 100 AS bucket, count(*) AS n
FROM requests
WHERE latency_ms < 1000
GROUP BY bucket
ORDER BY bucket;

-- availability against the objective
SELECT CAST(ts AS DATE) AS day,
       1 - AVG(CASE WHEN status BETWEEN 500 AND 599 THEN 1.0 ELSE 0.0 END) AS availability,
       CASE WHEN 1 - AVG(CASE WHEN status BETWEEN 500 AND 599 THEN 1.0 ELSE 0.0 END) >= 0.98 THEN 'met' ELSE 'missed' END AS objective
FROM requests
GROUP BY 1
ORDER BY 1;

-- the busiest minute of each day
WITH per_minute AS (SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM requests GROUP BY 1)
SELECT minute::date AS day, max(n) AS peak_a_minute, round(avg(n), 2) AS mean_a_minute
FROM per_minute
GROUP BY 1
ORDER BY 1;

-- hours with unusually many errors
WITH hourly AS (
    SELECT date_trunc('hour', ts) AS hour, count_if(status >= 500) AS errors FROM requests GROUP BY 1
), stats AS (
    SELECT avg(errors) AS mean, stddev(errors) AS sd FROM hourly
)
SELECT hour, errors, (errors - mean) / sd AS z
FROM hourly CROSS JOIN stats
WHERE errors > mean + 3 * sd
ORDER BY z DESC;

-- each hour against the day before
WITH h AS (SELECT date_trunc('hour', ts) AS hour, count(*) AS n FROM requests GROUP BY 1)
SELECT today.hour, today.n, yesterday.n AS n_yesterday, today.n - yesterday.n AS difference
FROM h today
JOIN h yesterday ON yesterday.hour = today.hour - INTERVAL 1 DAY
WHERE today.hour >= '2025-03-09'
ORDER BY 1;

-- methods and statuses of the API
SELECT method, status, COUNT(*) AS n, ROUND(AVG(latency_ms), 1) AS mean_ms
FROM requests
WHERE starts_with(url, '/api/')
GROUP BY CUBE (method, status)
ORDER BY method, status;

-- bandwidth by section
SELECT '/' || split_part(split_part(url, '?', 1), '/', 2) AS section,
       SUM(bytes_sent) / 1e9 AS gb, AVG(bytes_sent)::BIGINT AS mean_bytes
FROM requests
GROUP BY 1
ORDER BY gb DESC;

-- the slowest requests
SELECT ts, method, url, status, latency_ms
FROM requests
ORDER BY latency_ms DESC
LIMIT 20;

-- clients that fail to log in
SELECT client_ip, COUNT(*) AS failures
FROM requests
WHERE url = '/login' AND status IN (401, 429)
GROUP BY client_ip
HAVING COUNT(*) >= 2
ORDER BY failures DESC;

-- before and during the outage
SELECT CASE WHEN ts < '2025-03-05 14:05:00' THEN 'before' WHEN ts < '2025-03-05 14:55:00' THEN 'during' ELSE 'after' END AS period,
       count(*) AS n, avg(latency_ms) AS mean_ms, approx_quantile(latency_ms, 0.9) AS p90
FROM requests
WHERE ts::date = DATE '2025-03-05'
GROUP BY period;

-- jitter by host
SELECT host, avg(latency_ms) AS mean, stddev_pop(latency_ms) AS sd, variance(latency_ms) AS var,
       stddev_pop(latency_ms) / avg(latency_ms) AS cv
FROM requests
WHERE status < 400
GROUP BY host
ORDER BY cv DESC;

-- office hours in Berlin
SELECT extract('hour' FROM timezone('Europe/Berlin', ts)) AS local_hour, count(*) AS n, median(latency_ms) AS median_ms
FROM requests
WHERE dayofweek(timezone('Europe/Berlin', ts)) BETWEEN 1 AND 5
GROUP BY 1
ORDER BY 1;

-- top search terms
SELECT regexp_extract(url, 'q=([^&]+)', 1) AS term, COUNT(*) AS searches
FROM requests
WHERE url LIKE '/search%'
GROUP BY term
ORDER BY searches DESC
LIMIT 10;

-- clients that met an error
SELECT approx_count_distinct(client_ip) AS affected,
       (SELECT count(DISTINCT client_ip) FROM requests) AS everyone
FROM requests
WHERE status >= 500;

-- the commonest error of each host
SELECT DISTINCT ON (host) host, status, count(*) AS n
FROM requests
WHERE status >= 400
GROUP BY host, status
ORDER BY host, n DESC;

-- error budget spent so far
SELECT ts::date AS day,
       SUM(COUNT(*) FILTER (WHERE status >= 500)) OVER w / (0.02 * SUM(COUNT(*)) OVER ()) AS budget_spent
FROM requests
GROUP BY 1
WINDOW w AS (ORDER BY ts::date)
ORDER BY 1;

-- requests per client
SELECT quantile_disc(n, 0.5) AS median_requests, avg(n) AS mean_requests, count(*) AS clients
FROM (SELECT client_ip, count(*) AS n FROM requests GROUP BY client_ip) per_client;

-- statuses that each method has returned
SELECT method, string_agg(DISTINCT status::VARCHAR, ', ' ORDER BY status::VARCHAR) AS statuses, count(DISTINCT host) AS hosts
FROM requests
GROUP BY method
ORDER BY method;

-- mobile against desktop
FROM requests
SELECT contains(user_agent, 'Mobile') AS is_mobile,
       count() AS n,
       quantile_cont(bytes_sent, [0.25, 0.5, 0.75]) AS quartiles
WHERE status = 200
GROUP BY ALL;

-- are large responses slower
SELECT cache_status, corr(bytes_sent, latency_ms) AS correlation, count(*) AS n
FROM requests
GROUP BY cache_status;
