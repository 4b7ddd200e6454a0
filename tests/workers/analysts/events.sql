-- daily active users
SELECT ts::DATE AS day, COUNT(DISTINCT user_id) AS dau
FROM events
GROUP BY 1
ORDER BY 1;

-- weekly active users by platform
select date_trunc('week', ts) as week, platform, count(distinct user_id) as wau
from events
group by all
order by week, platform;

-- events in February
SELECT event_name, count(*) AS n, count(DISTINCT user_id) AS users
FROM events
WHERE ts >= '2025-02-01' AND ts < '2025-03-01'
GROUP BY event_name
ORDER BY n DESC;

-- stickiness
WITH daily AS (
    SELECT CAST(ts AS DATE) AS d, COUNT(DISTINCT user_id) AS dau FROM events GROUP BY 1
), monthly AS (
    SELECT date_trunc('month', ts) AS m, COUNT(DISTINCT user_id) AS mau FROM events GROUP BY 1
)
SELECT m.m AS month, ROUND(AVG(d.dau) / MAX(m.mau), 3) AS stickiness
FROM daily d
JOIN monthly m ON date_trunc('month', d.d) = m.m
GROUP BY 1
ORDER BY 1;

-- funnel by steps reached
SELECT
    COUNT(DISTINCT CASE WHEN event_name = 'page_view' THEN user_id END) AS viewed,
    COUNT(DISTINCT CASE WHEN event_name = 'add_to_cart' THEN user_id END) AS added,
    COUNT(DISTINCT CASE WHEN event_name = 'checkout' THEN user_id END) AS checked_out,
    COUNT(DISTINCT CASE WHEN event_name = 'purchase' THEN user_id END) AS purchased
FROM events;

-- conversion by variant
SELECT variant,
       count(DISTINCT user_id) AS users,
       count(DISTINCT user_id) FILTER (WHERE event_name = 'purchase') AS buyers,
       round(100.0 * count(DISTINCT user_id) FILTER (WHERE event_name = 'purchase') / count(DISTINCT user_id), 2) AS conversion_pct
FROM events
WHERE ts >= DATE '2025-02-10'
GROUP BY variant;

-- revenue per user by country
SELECT country, SUM(revenue) AS revenue, SUM(revenue) / NULLIF(COUNT(DISTINCT user_id), 0) AS arpu
FROM events
GROUP BY country
HAVING COUNT(*) > 1000
ORDER BY arpu DESC;

-- signups with a running total
SELECT day, signups, SUM(signups) OVER (ORDER BY day) AS cumulative
FROM (
    SELECT date_trunc('day', ts) AS day, count(*) AS signups
    FROM events
    WHERE event_name = 'signup'
    GROUP BY 1
) t
ORDER BY day;

-- week over week growth
WITH w AS (
    SELECT date_trunc('week', ts)::date AS week, count(DISTINCT user_id) AS wau FROM events GROUP BY 1
)
SELECT week, wau, lag(wau) OVER (ORDER BY week) AS previous,
       round((wau - lag(wau) OVER (ORDER BY week)) * 100.0 / lag(wau) OVER (ORDER BY week), 1) AS growth_pct
FROM w
ORDER BY week;

-- rolling 7-day users
WITH days AS (SELECT DISTINCT ts::date AS day FROM events)
SELECT days.day, COUNT(DISTINCT e.user_id) AS users_7d
FROM days
JOIN events e ON e.ts::date BETWEEN days.day - 6 AND days.day
GROUP BY days.day
ORDER BY days.day;

-- retention by first week
WITH first_seen AS (
    SELECT user_id, date_trunc('week', MIN(ts)) AS cohort FROM events GROUP BY user_id
), activity AS (
    SELECT DISTINCT user_id, date_trunc('week', ts) AS week FROM events
)
SELECT f.cohort, date_diff('week', f.cohort, a.week) AS weeks_later, COUNT(DISTINCT a.user_id) AS users
FROM first_seen f
JOIN activity a USING (user_id)
GROUP BY 1, 2
ORDER BY 1, 2;

-- new users a day
SELECT first_day, count(*) AS new_users
FROM (SELECT user_id, min(ts)::date AS first_day FROM events GROUP BY user_id)
GROUP BY first_day
ORDER BY first_day;

-- January's users who did not come back in February
SELECT COUNT(DISTINCT user_id) AS churned
FROM events
WHERE ts >= '2025-01-01' AND ts < '2025-02-01'
  AND user_id NOT IN (SELECT user_id FROM events WHERE ts >= '2025-02-01' AND ts < '2025-03-01');

-- ordered funnel from signup to purchase
WITH steps AS (
    SELECT user_id,
           MIN(CASE WHEN event_name = 'signup' THEN ts END) AS signed_up,
           MIN(CASE WHEN event_name = 'purchase' THEN ts END) AS purchased
    FROM events
    GROUP BY user_id
)
SELECT COUNT(signed_up) AS signups,
       SUM(CASE WHEN purchased > signed_up AND purchased <= signed_up + INTERVAL 7 DAY THEN 1 ELSE 0 END) AS bought_within_a_week
FROM steps;

-- sessions per user by plan
SELECT plan, COUNT(DISTINCT session_id) * 1.0 / COUNT(DISTINCT user_id) AS sessions_per_user
FROM events
GROUP BY plan
ORDER BY 2 DESC;

-- traffic sources
SELECT COALESCE(LOWER(utm_source), '(direct)') AS source, COUNT(DISTINCT session_id) AS sessions
FROM events
GROUP BY 1
ORDER BY sessions DESC;

-- time on page
SELECT page, median(duration_ms) / 1000 AS median_s, round(avg(duration_ms) / 1000, 1) AS mean_s, count(*) AS views
FROM events
WHERE event_name = 'page_view'
GROUP BY page
ORDER BY views DESC;

-- activity by weekday and hour
SELECT dayname(ts) AS weekday, EXTRACT(hour FROM ts) AS hour, count(*) AS events
FROM events
GROUP BY 1, 2;

-- daily users in New York time
SELECT (ts AT TIME ZONE 'America/New_York')::date AS local_day, count(DISTINCT user_id) AS users
FROM events
WHERE country = 'US'
GROUP BY 1
ORDER BY 1;

-- share of events by platform
SELECT platform, count(*) AS n, round(100 * count(*) / sum(count(*)) OVER (), 1) AS pct
FROM events
GROUP BY platform
ORDER BY n DESC;

-- top two pages of each country
SELECT country, page, count(*) AS views
FROM events
WHERE event_name = 'page_view'
GROUP BY country, page
QUALIFY rank() OVER (PARTITION BY country ORDER BY count(*) DESC) <= 2
ORDER BY country, views DESC;

-- most active users
SELECT user_id, COUNT(*) AS events
FROM events
GROUP BY user_id
ORDER BY events DESC
LIMIT 10;

-- users by how many days they were active
WITH per_user AS (
    SELECT user_id, COUNT(DISTINCT ts::date) AS active_days FROM events GROUP BY 1
)
SELECT CASE WHEN active_days = 1 THEN '1 day' WHEN active_days <= 3 THEN '2-3 days' ELSE '4+ days' END AS engagement,
       COUNT(*) AS users
FROM per_user
GROUP BY 1
ORDER BY 1;

-- adoption of version 3
SELECT strftime(ts, '%Y-%m') AS month,
       avg(CASE WHEN app_version LIKE '3.%' THEN 1 ELSE 0 END) AS on_version_3
FROM events
WHERE platform IN ('ios', 'android')
GROUP BY month
ORDER BY month;

-- order value by variant with its standard error
SELECT variant, count(revenue) AS n, avg(revenue) AS mean, stddev(revenue) / sqrt(count(revenue)) AS standard_error
FROM events
WHERE event_name = 'purchase'
GROUP BY 1;

-- users on both web and mobile
SELECT count(*) AS cross_platform
FROM (
    SELECT user_id FROM events WHERE platform = 'web'
    INTERSECT
    SELECT user_id FROM events WHERE platform <> 'web'
);

-- mean session length
SELECT avg(seconds) AS mean_session_seconds
FROM (
    SELECT session_id, epoch(max(ts)) - epoch(min(ts)) AS seconds FROM events GROUP BY session_id
) s;

-- bounce rate
WITH s AS (SELECT session_id, count(*) AS n FROM events GROUP BY session_id)
SELECT round(100.0 * count(*) FILTER (WHERE n = 1) / count(*), 1) AS bounce_pct FROM s;

-- headline numbers
SELECT 'users' AS metric, count(DISTINCT user_id) AS value FROM events
UNION ALL
SELECT 'sessions', count(DISTINCT session_id) FROM events
UNION ALL
SELECT 'purchases', count(*) FROM events WHERE event_name = 'purchase';

-- the last 14 days of data
SELECT ts::date AS day, count_if(event_name = 'search') AS searches, count(*) AS events
FROM events
WHERE ts::date > (SELECT max(ts)::date - 14 FROM events)
GROUP BY 1
ORDER BY 1 DESC;

-- what follows a search
WITH ordered AS (
    SELECT event_name, lead(event_name) OVER (PARTITION BY session_id ORDER BY ts) AS next_event FROM events
)
SELECT next_event, count(*) AS n
FROM ordered
WHERE event_name = 'search'
GROUP BY 1
ORDER BY 2 DESC;

-- next-day retention
WITH d AS (SELECT DISTINCT user_id, CAST(ts AS DATE) AS day FROM events)
SELECT a.day, COUNT(a.user_id) AS users, COUNT(b.user_id) AS returned
FROM d a
LEFT JOIN d b ON b.user_id = a.user_id AND b.day = a.day + 1
WHERE a.day BETWEEN '2025-02-01' AND '2025-02-14'
GROUP BY a.day
ORDER BY a.day;

-- paying users by region and plan, with subtotals
SELECT CASE WHEN country IN ('GB', 'DE', 'FR') THEN 'Europe' WHEN country IN ('US', 'BR') THEN 'Americas' ELSE 'APAC' END AS region,
       plan, COUNT(DISTINCT user_id) AS payers, ROUND(SUM(revenue)) AS revenue
FROM events
WHERE revenue > 0
GROUP BY ROLLUP (region, plan)
ORDER BY region NULLS LAST, plan NULLS LAST;

-- when each event was first and last seen
SELECT event_name, MIN(ts) AS first_seen, MAX(ts) AS last_seen,
       100.0 * SUM((utm_source IS NULL)::INT) / COUNT(*) AS pct_without_source
FROM events
GROUP BY event_name;
