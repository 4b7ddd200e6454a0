-- monthly revenue
SELECT date_trunc('month', ordered_at) AS month, ROUND(SUM(quantity * unit_price), 2) AS revenue
FROM sales
GROUP BY 1
ORDER BY 1;

-- net revenue and margin by category
SELECT category,
       SUM(quantity * unit_price * (1 - discount)) AS net_revenue,
       SUM(quantity * (unit_price * (1 - discount) - unit_cost)) / SUM(quantity * unit_price * (1 - discount)) AS margin
FROM sales
WHERE NOT is_returned
GROUP BY category
ORDER BY net_revenue DESC;

-- average order value by channel
SELECT channel, count(DISTINCT order_id) AS orders, sum(unit_price * quantity) / count(DISTINCT order_id) AS aov
FROM sales
GROUP BY channel;

-- best sellers by units
SELECT sku, SUM(quantity) AS units
FROM sales
GROUP BY sku
ORDER BY units DESC
LIMIT 10;

-- top three products of each category
WITH ranked AS (
    SELECT category, sku, SUM(quantity * unit_price) AS revenue,
           ROW_NUMBER() OVER (PARTITION BY category ORDER BY SUM(quantity * unit_price) DESC) AS rn
    FROM sales
    GROUP BY category, sku
)
SELECT category, sku, revenue FROM ranked WHERE rn <= 3 ORDER BY category, revenue DESC;

-- top customers
select customer_id, round(sum(quantity * unit_price), 2) as spent
from sales
where customer_id is not null
group by 1
order by 2 desc
limit 20;

-- return rate by category
SELECT category, ROUND(100 * AVG(is_returned::INT), 2) AS return_pct
FROM sales
GROUP BY category
ORDER BY return_pct DESC;

-- month over month by region
SELECT region, month, revenue,
       revenue / LAG(revenue) OVER (PARTITION BY region ORDER BY month) - 1 AS change
FROM (
    SELECT region, date_trunc('month', ordered_at)::date AS month, SUM(quantity * unit_price) AS revenue
    FROM sales
    GROUP BY ALL
) AS monthly
ORDER BY region, month;

-- 7-day moving average of revenue
SELECT CAST(ordered_at AS DATE) AS day,
       SUM(quantity * unit_price) AS revenue,
       AVG(SUM(quantity * unit_price)) OVER (ORDER BY CAST(ordered_at AS DATE) ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS moving_average
FROM sales
GROUP BY CAST(ordered_at AS DATE)
ORDER BY day;

-- regions and stores with subtotals
SELECT COALESCE(region, 'All regions') AS region_name, COALESCE(store, 'All stores') AS store_name, SUM(quantity) AS units
FROM sales
GROUP BY ROLLUP (region, store)
ORDER BY 1, 2;

-- channels as columns
SELECT year(ordered_at) AS y, quarter(ordered_at) AS q,
       SUM(CASE WHEN channel = 'online' THEN quantity * unit_price ELSE 0 END) AS online,
       SUM(CASE WHEN channel = 'in_store' THEN quantity * unit_price ELSE 0 END) AS in_store,
       SUM(CASE WHEN channel = 'marketplace' THEN quantity * unit_price ELSE 0 END) AS marketplace
FROM sales
GROUP BY y, q
ORDER BY y, q;

-- weekends against weekdays
SELECT CASE WHEN isodow(ordered_at) IN (6, 7) THEN 'weekend' ELSE 'weekday' END AS kind,
       SUM(quantity * unit_price) / COUNT(DISTINCT ordered_at::date) AS revenue_a_day
FROM sales
GROUP BY 1;

-- Black Friday by hour
SELECT hour(ordered_at) AS hour, COUNT(DISTINCT order_id) AS orders, SUM(quantity) AS units
FROM sales
WHERE ordered_at::date = '2024-11-29'
GROUP BY 1
ORDER BY 1;

-- price bands
SELECT CASE WHEN unit_price < 10 THEN 'under 10' WHEN unit_price < 50 THEN '10 to 50' ELSE '50 and over' END AS band,
       COUNT(*) AS lines, SUM(quantity) AS units
FROM sales
GROUP BY band
ORDER BY MIN(unit_price);

-- does a discount sell more
SELECT discount, AVG(quantity) AS mean_quantity, COUNT(*) AS lines
FROM sales
GROUP BY discount
ORDER BY discount;

-- repeat customers
WITH c AS (
    SELECT customer_id, COUNT(DISTINCT order_id) AS orders
    FROM sales
    WHERE customer_id IS NOT NULL
    GROUP BY customer_id
)
SELECT COUNT(*) AS customers, SUM(CASE WHEN orders > 1 THEN 1 ELSE 0 END) * 100.0 / COUNT(*) AS repeat_pct
FROM c;

-- size of baskets
SELECT AVG(total) AS mean_basket, MEDIAN(total) AS median_basket, AVG(items) AS mean_items
FROM (SELECT order_id, SUM(quantity * unit_price) AS total, SUM(quantity) AS items FROM sales GROUP BY order_id) o;

-- cumulative share of categories
WITH t AS (SELECT category, sum(quantity * unit_price) AS revenue FROM sales GROUP BY 1)
SELECT category, revenue, sum(revenue) OVER (ORDER BY revenue DESC) / (SELECT sum(revenue) FROM t) AS cumulative_share
FROM t
ORDER BY revenue DESC;

-- stores in the first quarter against the fourth
WITH q4 AS (
    SELECT store, SUM(quantity * unit_price) AS revenue FROM sales
    WHERE ordered_at >= '2024-10-01' AND ordered_at < '2025-01-01' GROUP BY store
), q1 AS (
    SELECT store, SUM(quantity * unit_price) AS revenue FROM sales
    WHERE ordered_at >= '2025-01-01' AND ordered_at < '2025-04-01' GROUP BY store
)
SELECT q4.store, q4.revenue AS q4, q1.revenue AS q1, ROUND((q1.revenue - q4.revenue) / q4.revenue * 100, 1) AS change_pct
FROM q4 LEFT JOIN q1 ON q1.store = q4.store
ORDER BY change_pct;

-- payment mix within each region
SELECT region, payment_method, COUNT(*) AS lines,
       COUNT(*) * 1.0 / SUM(COUNT(*)) OVER (PARTITION BY region) AS share
FROM sales
GROUP BY region, payment_method
ORDER BY region, share DESC;

-- spread of prices
SELECT category, MIN(unit_price), PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY unit_price) AS median_price,
       MAX(unit_price), ROUND(STDDEV_SAMP(unit_price), 2) AS sd
FROM sales
GROUP BY category;

-- share of guest checkouts
SELECT strftime(ordered_at, '%b %Y') AS month,
       COUNT(DISTINCT order_id) FILTER (WHERE customer_id IS NULL) / COUNT(DISTINCT order_id) AS guest_share
FROM sales
GROUP BY 1
ORDER BY MIN(ordered_at);

-- new and returning customers
WITH firsts AS (
    SELECT customer_id, MIN(date_trunc('month', ordered_at)) AS first_month FROM sales GROUP BY 1
)
SELECT date_trunc('month', s.ordered_at) AS month,
       COUNT(DISTINCT CASE WHEN date_trunc('month', s.ordered_at) = f.first_month THEN s.customer_id END) AS new_customers,
       COUNT(DISTINCT CASE WHEN date_trunc('month', s.ordered_at) > f.first_month THEN s.customer_id END) AS returning_customers
FROM sales s
JOIN firsts f ON f.customer_id = s.customer_id
GROUP BY 1
ORDER BY 1;

-- stores above the mean
SELECT store, SUM(quantity * unit_price) AS revenue
FROM sales
GROUP BY store
HAVING SUM(quantity * unit_price) > (SELECT SUM(quantity * unit_price) / COUNT(DISTINCT store) FROM sales)
ORDER BY revenue DESC;

-- each store's best day
SELECT store, arg_max(day, revenue) AS best_day, max(revenue) AS revenue
FROM (SELECT store, ordered_at::date AS day, sum(quantity * unit_price) AS revenue FROM sales GROUP BY 1, 2)
GROUP BY store
ORDER BY store;

-- products bought together
SELECT a.sku AS first_sku, b.sku AS second_sku, COUNT(*) AS together
FROM sales a
JOIN sales b ON a.order_id = b.order_id AND a.sku < b.sku
GROUP BY 1, 2
ORDER BY together DESC
LIMIT 10;

-- revenue against targets
WITH targets(region, target) AS (VALUES ('North', 90000), ('South', 70000), ('East', 60000), ('West', 55000))
SELECT s.region, SUM(s.quantity * s.unit_price) AS revenue, t.target,
       SUM(s.quantity * s.unit_price) >= t.target AS on_target
FROM sales s
JOIN targets t ON t.region = s.region
WHERE s.ordered_at >= TIMESTAMP '2025-03-01 00:00:00'
GROUP BY s.region, t.target;

-- lapsed customers
SELECT COUNT(*) AS lapsed
FROM (
    SELECT customer_id FROM sales WHERE customer_id IS NOT NULL
    GROUP BY customer_id
    HAVING MAX(ordered_at) < DATE '2025-04-01' - INTERVAL 90 DAY
) x;

-- breadth of range sold
SELECT channel, category, COUNT(DISTINCT sku) AS skus, COUNT(DISTINCT customer_id) AS customers
FROM sales
WHERE ordered_at BETWEEN '2024-12-01' AND '2024-12-31 23:59:59'
GROUP BY GROUPING SETS ((channel), (category), ());

-- cost of discounts
WITH lines AS (
    SELECT *, quantity * unit_price AS gross, quantity * unit_price * discount AS given_away
    FROM sales
    WHERE discount > 0
)
SELECT date_trunc('week', ordered_at) AS week, SUM(given_away) AS given_away, SUM(given_away) / SUM(gross) AS depth
FROM lines
GROUP BY week
ORDER BY week;

-- days without a sale of electronics in one store
SELECT calendar.day::date AS day, COALESCE(sold.units, 0) AS units
FROM generate_series(DATE '2025-02-01', DATE '2025-02-28', INTERVAL 1 DAY) AS calendar(day)
LEFT JOIN (
    SELECT ordered_at::date AS day, SUM(quantity) AS units
    FROM sales
    WHERE category = 'Electronics' AND store = 'Store 12'
    GROUP BY 1
) sold ON sold.day = calendar.day::date
ORDER BY 1;

-- large lines
SELECT region, COUNT(*) AS large_lines, MAX(quantity * unit_price) AS largest
FROM sales
WHERE quantity * unit_price >= 250 AND is_returned = false
GROUP BY region
ORDER BY large_lines DESC;

-- buyers of toys who also bought books
SELECT COUNT(DISTINCT s.customer_id) AS customers
FROM sales s
WHERE s.category = 'Toys'
  AND EXISTS (SELECT 1 FROM sales b WHERE b.customer_id = s.customer_id AND b.category = 'Books');
