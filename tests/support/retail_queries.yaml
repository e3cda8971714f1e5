# Analytic queries over a small star schema, with the lineage that each must have.
# The queries and the answers are model-written, from the SQL and the rules of docs/lineage.md.
#
#   columns   Each output column, in order, with the source columns that are proven to reach it.
#   possible  The further columns that might reach one: window keys, and what a written EXISTS tests.
#   filters   The tables that only shape rows.

tables:
  sales: >-
    id long, day date, shopper_id long, product_id long, shop_id long, campaign_id long,
    quantity int, amount decimal(12,2), discount decimal(12,2)
  refunds: sale_id long, day date, amount decimal(12,2), reason string
  stock: day date, shop_id long, product_id long, units int
  shoppers: >-
    id long, name string, segment string, referrer_id long, joined date,
    address struct<city:string, country:string>
  products: >-
    id long, name string, category string, brand string, cost decimal(12,2),
    tags array<string>, specs map<string, string>
  shops: id long, name string, region string, area int
  days: day date, week int, month int, year int, is_holiday boolean
  campaigns: id long, name string, starts date, ends date, channels array<string>

queries:
  # Joins and aggregates

  revenue by region and category:
    sql: |
      SELECT h.region, p.category, sum(s.amount - s.discount) AS revenue, count(*) AS lines
      FROM sales s
      JOIN shops h ON h.id = s.shop_id
      JOIN products p ON p.id = s.product_id
      JOIN days d ON d.day = s.day
      WHERE d.year = 2025
      GROUP BY h.region, p.category
      ORDER BY revenue DESC LIMIT 100
    columns:
      region: [shops.region]
      category: [products.category]
      revenue: [sales.amount, sales.discount]
      lines: []
    filters: [days]

  holiday share tested by a CASE:
    sql: |
      SELECT s.shop_id, sum(CASE WHEN d.is_holiday THEN s.amount ELSE 0 END) / sum(s.amount) AS share
      FROM sales s, days d
      WHERE s.day = d.day
      GROUP BY 1
    columns:
      shop_id: [sales.shop_id]
      share: [days.is_holiday, sales.amount]

  brands kept by a HAVING on another table:
    sql: |
      SELECT p.brand, count(DISTINCT s.shopper_id) AS buyers
      FROM sales s
      JOIN products p ON p.id = s.product_id
      LEFT JOIN refunds r ON r.sale_id = s.id
      GROUP BY p.brand
      HAVING sum(r.amount) < 0.05 * sum(s.amount)
    columns:
      brand: [products.brand]
      buyers: [sales.shopper_id]
    filters: [refunds]

  margins grouped and sorted by keys that are not written:
    sql: |
      SELECT sum(s.amount - s.quantity * p.cost) AS margin
      FROM sales s
      JOIN products p ON p.id = s.product_id
      JOIN shops h ON h.id = s.shop_id
      GROUP BY h.region
      ORDER BY h.region
    columns:
      margin: [sales.amount, sales.quantity, products.cost]
    filters: [shops]

  sales and refunds by day in a full join:
    sql: |
      SELECT day, coalesce(sold, 0) - coalesce(refunded, 0) AS net, refunded
      FROM (SELECT day, sum(amount) AS sold FROM sales GROUP BY day)
      FULL JOIN (SELECT day, sum(amount) AS refunded FROM refunds GROUP BY day) USING (day)
    columns:
      day: [sales.day, refunds.day]
      net: [sales.amount, refunds.amount]
      refunded: [refunds.amount]

  products in stock that never sold:
    sql: |
      SELECT p.id, upper(p.name) AS name
      FROM products p
      LEFT SEMI JOIN stock k ON k.product_id = p.id AND k.units > 0
      LEFT ANTI JOIN sales s ON s.product_id = p.id
    columns:
      id: [products.id]
      name: [products.name]
    filters: [stock, sales]

  campaign revenue by one field of an address:
    sql: |
      SELECT c.name, u.address.country, avg(s.amount) AS basket
      FROM sales s
      JOIN campaigns c ON s.day BETWEEN c.starts AND c.ends
      JOIN shoppers u ON u.id = s.shopper_id
      WHERE u.address.city IS NOT NULL
      GROUP BY c.name, u.address.country
    columns:
      name: [campaigns.name]
      country: [shoppers.address.country]
      basket: [sales.amount]

  # Common table expressions

  shoppers scored through three CTEs:
    sql: |
      WITH activity AS (
        SELECT shopper_id, max(day) AS latest, count(id) AS visits, sum(amount) AS spend
        FROM sales GROUP BY shopper_id
      ), named AS (
        SELECT u.name, datediff(a.latest, u.joined) AS tenure, a.spend / a.visits AS basket
        FROM activity a JOIN shoppers u ON u.id = a.shopper_id
      ), scored AS (
        SELECT *, CASE WHEN basket > 100 THEN 'high' ELSE 'low' END AS tier FROM named
      )
      SELECT name, tenure, tier FROM scored
    columns:
      name: [shoppers.name]
      tenure: [sales.day, shoppers.joined]
      tier: [sales.amount, sales.id]

  one CTE for this year and the last:
    sql: |
      WITH yearly AS (
        SELECT s.shop_id, d.year, sum(s.amount) AS revenue, sum(s.quantity) AS units
        FROM sales s JOIN days d ON d.day = s.day
        GROUP BY s.shop_id, d.year
      )
      SELECT cur.shop_id, cur.revenue - prev.revenue AS growth, prev.units
      FROM yearly cur JOIN yearly prev ON prev.shop_id = cur.shop_id AND prev.year = cur.year - 1
    columns:
      shop_id: [sales.shop_id]
      growth: [sales.amount]
      units: [sales.quantity]
    filters: [days]

  a CTE whose column list swaps two names:
    sql: |
      WITH totals (discount, amount) AS (SELECT sum(amount), sum(discount) FROM sales GROUP BY day)
      SELECT max(amount) AS amount, max(discount) AS discount FROM totals
    columns:
      amount: [sales.discount]
      discount: [sales.amount]

  a CTE that hides the table of its name:
    sql: |
      WITH sales AS (SELECT day, -amount AS amount FROM refunds WHERE reason <> 'exchange')
      SELECT d.month, sum(s.amount) AS amount
      FROM sales s JOIN days d ON d.day = s.day
      GROUP BY d.month
    columns:
      month: [days.month]
      amount: [refunds.amount]

  a nested CTE whose cost column is dropped:
    sql: |
      WITH cover AS (
        WITH valued AS (
          SELECT k.shop_id, k.units, k.units * p.cost AS worth
          FROM stock k JOIN products p ON p.id = k.product_id
        )
        SELECT shop_id, sum(units) AS units, sum(worth) AS worth FROM valued GROUP BY shop_id
      )
      SELECT h.name, c.units / h.area AS density
      FROM cover c JOIN shops h ON h.id = c.shop_id
      WHERE c.worth > 10000
    columns:
      name: [shops.name]
      density: [stock.units, shops.area]
    filters: [products]

  # Subqueries

  refunds above the average sale of their day:
    sql: |
      SELECT r.sale_id, r.amount
      FROM refunds r
      WHERE r.amount > (SELECT 2 * avg(s.amount) FROM sales s WHERE s.day = r.day)
    columns:
      sale_id: [refunds.sale_id]
      amount: [refunds.amount]
    filters: [sales]

  correlated totals in the select list:
    sql: |
      SELECT p.name,
             (SELECT sum(k.units) FROM stock k WHERE k.product_id = p.id) * p.cost AS worth,
             (SELECT count(*) FROM sales s WHERE s.product_id = p.id) AS lines
      FROM products p
    columns:
      name: [products.name]
      worth: [stock.units, products.cost]
      lines: []
    filters: [sales]

  shoppers who bought and never asked for a refund:
    sql: |
      SELECT u.segment, count(u.id) AS shoppers
      FROM shoppers u
      WHERE EXISTS (
        SELECT 1 FROM sales s
        WHERE s.shopper_id = u.id AND NOT EXISTS (SELECT * FROM refunds r WHERE r.sale_id = s.id)
      )
      GROUP BY u.segment
    columns:
      segment: [shoppers.segment]
      shoppers: [shoppers.id]
    filters: [sales, refunds]

  nested IN and NOT IN:
    sql: |
      SELECT id, amount FROM sales
      WHERE product_id IN (
          SELECT product_id FROM stock WHERE shop_id IN (SELECT id FROM shops WHERE region = 'north')
        )
        AND day NOT IN (SELECT day FROM days WHERE is_holiday)
    columns:
      id: [sales.id]
      amount: [sales.amount]
    filters: [stock, shops, days]

  an IN that is written as a flag:
    sql: |
      SELECT id, id IN (SELECT sale_id FROM refunds WHERE reason = 'damaged') AS was_damaged
      FROM sales
    columns:
      id: [sales.id]
      was_damaged: [sales.id, refunds.sale_id]

  a CTE as a benchmark in the select list and in HAVING:
    sql: |
      WITH norm AS (SELECT avg(amount) AS typical FROM sales)
      SELECT reason, avg(amount) / (SELECT typical FROM norm) AS ratio
      FROM refunds
      WHERE day >= (SELECT min(starts) FROM campaigns)
      GROUP BY reason
      HAVING max(amount) > (SELECT typical FROM norm)
    columns:
      reason: [refunds.reason]
      ratio: [refunds.amount, sales.amount]
    filters: [campaigns]

  a lateral subquery for each shop:
    sql: |
      SELECT h.name, t.revenue / h.area AS yield
      FROM shops h,
      LATERAL (SELECT sum(s.amount) AS revenue FROM sales s WHERE s.shop_id = h.id) t
    columns:
      name: [shops.name]
      yield: [sales.amount, shops.area]

  # Windows

  top three products of each region:
    sql: |
      SELECT product_id, revenue FROM (
        SELECT s.product_id, sum(s.amount) AS revenue,
               row_number() OVER (PARTITION BY h.region ORDER BY sum(s.amount) DESC) AS place
        FROM sales s JOIN shops h ON h.id = s.shop_id
        GROUP BY s.product_id, h.region
      ) WHERE place <= 3
    columns:
      product_id: [sales.product_id]
      revenue: [sales.amount]
    filters: [shops]

  a running total that restarts each month:
    sql: |
      SELECT s.id, sum(s.amount) OVER (
        PARTITION BY d.year, d.month ORDER BY s.day ROWS UNBOUNDED PRECEDING
      ) AS to_date
      FROM sales s JOIN days d ON d.day = s.day
    columns:
      id: [sales.id]
      to_date: [sales.amount]
    possible:
      to_date: [days.year, days.month, sales.day]

  stock movements over a named window:
    sql: |
      SELECT units - lag(units) OVER w AS moved, datediff(lead(day) OVER w, day) AS gap
      FROM stock
      WINDOW w AS (PARTITION BY shop_id, product_id ORDER BY day)
    columns:
      moved: [stock.units]
      gap: [stock.day]
    possible:
      moved: [stock.shop_id, stock.product_id, stock.day]
      gap: [stock.shop_id, stock.product_id]

  share and rank of each brand in its category:
    sql: |
      SELECT p.brand,
             sum(s.quantity) / sum(sum(s.quantity)) OVER (PARTITION BY p.category) AS share,
             dense_rank() OVER (PARTITION BY p.category ORDER BY sum(s.amount) DESC) AS place
      FROM sales s JOIN products p ON p.id = s.product_id
      GROUP BY p.category, p.brand
    columns:
      brand: [products.brand]
      share: [sales.quantity]
      place: []
    possible:
      share: [products.category]
      place: [products.category, sales.amount]

  deciles of spend as a group key:
    sql: |
      WITH ranked AS (
        SELECT shopper_id, ntile(10) OVER (ORDER BY sum(amount)) AS decile
        FROM sales GROUP BY shopper_id
      )
      SELECT r.decile, min(u.joined) AS earliest
      FROM ranked r JOIN shoppers u ON u.id = r.shopper_id
      GROUP BY r.decile
    columns:
      decile: []
      earliest: [shoppers.joined]
    possible:
      decile: [sales.amount]

  visits numbered by a window over a window:
    sql: |
      SELECT id, sum(is_new) OVER (PARTITION BY shopper_id ORDER BY id) AS visit
      FROM (
        SELECT id, shopper_id,
               if(datediff(day, lag(day) OVER (PARTITION BY shop_id ORDER BY id)) > 7, 1, 0) AS is_new
        FROM sales
      )
    columns:
      id: [sales.id]
      visit: [sales.day]
    possible:
      visit: [sales.shopper_id, sales.shop_id, sales.id]

  # Rollups and pivots

  a rollup of region and shop:
    sql: |
      SELECT CASE WHEN grouping(h.region) = 1 THEN 'all' ELSE h.region END AS region,
             h.name, sum(s.amount) AS revenue
      FROM sales s JOIN shops h ON h.id = s.shop_id JOIN days d ON d.day = s.day
      WHERE NOT d.is_holiday
      GROUP BY ROLLUP (h.region, h.name)
    columns:
      region: [shops.region]
      name: [shops.name]
      revenue: [sales.amount]
    filters: [days]

  a cube with a key that is not written:
    sql: |
      SELECT p.category, avg(s.discount) AS discount
      FROM sales s JOIN products p ON p.id = s.product_id JOIN shoppers u ON u.id = s.shopper_id
      GROUP BY CUBE (p.category, u.segment)
    columns:
      category: [products.category]
      discount: [sales.discount]
    filters: [shoppers]

  grouping sets of computed keys:
    sql: |
      SELECT d.year * 100 + d.month AS period, lower(r.reason) AS reason, max(r.amount) AS largest
      FROM refunds r JOIN days d ON d.day = r.day
      GROUP BY GROUPING SETS ((d.year * 100 + d.month, lower(r.reason)), (lower(r.reason)), ())
    columns:
      period: [days.year, days.month]
      reason: [refunds.reason]
      largest: [refunds.amount]

  years pivoted into columns:
    sql: |
      SELECT * FROM (SELECT s.shop_id, d.year, s.amount FROM sales s JOIN days d ON d.day = s.day)
      PIVOT (sum(amount) FOR year IN (2024 AS earlier, 2025 AS later))
    columns:
      shop_id: [sales.shop_id]
      earlier: [sales.amount, days.year]
      later: [sales.amount, days.year]

  measures unpivoted into rows:
    sql: |
      SELECT id, measure, figure FROM (SELECT id, amount, discount FROM sales)
      UNPIVOT (figure FOR measure IN (amount, discount))
    columns:
      id: [sales.id]
      measure: []
      figure: [sales.amount, sales.discount]

  # Set operations

  a ledger of three branches:
    sql: |
      SELECT kind, day, sum(amount) AS amount FROM (
        SELECT 'sale' AS kind, day, amount FROM sales
        UNION ALL SELECT reason, day, -amount FROM refunds
        UNION ALL SELECT 'stock', k.day, k.units * p.cost
                  FROM stock k JOIN products p ON p.id = k.product_id
      ) GROUP BY kind, day
    columns:
      kind: [refunds.reason]
      day: [sales.day, refunds.day, stock.day]
      amount: [sales.amount, refunds.amount, stock.units, products.cost]

  a union that pairs columns by position:
    sql: |
      SELECT name, region FROM shops
      UNION SELECT address.city AS region, name FROM shoppers
    columns:
      name: [shops.name, shoppers.address.city]
      region: [shops.region, shoppers.name]

  days with sales and refunds but no holiday:
    sql: |
      (SELECT day FROM sales INTERSECT SELECT day FROM refunds)
      EXCEPT SELECT day FROM days WHERE is_holiday
    columns:
      day: [sales.day]
    filters: [refunds, days]

  a table on both sides of an EXCEPT inside a union:
    sql: |
      (SELECT product_id FROM stock EXCEPT ALL SELECT product_id FROM sales)
      UNION ALL
      (SELECT id FROM products EXCEPT SELECT product_id FROM stock WHERE units > 0)
    columns:
      product_id: [stock.product_id, products.id]
    filters: [sales]

  # Self joins

  shoppers and who referred them:
    sql: |
      SELECT u.name, r.segment AS referrer_segment, datediff(u.joined, g.joined) AS lag_days
      FROM shoppers u
      LEFT JOIN shoppers r ON r.id = u.referrer_id
      LEFT JOIN shoppers g ON g.id = r.referrer_id
    columns:
      name: [shoppers.name]
      referrer_segment: [shoppers.segment]
      lag_days: [shoppers.joined]

  products that are bought together:
    sql: |
      SELECT pa.name, pb.brand, sum(b.quantity) AS units
      FROM sales a
      JOIN sales b ON b.shopper_id = a.shopper_id AND b.day = a.day AND b.id > a.id
      JOIN products pa ON pa.id = a.product_id
      JOIN products pb ON pb.id = b.product_id
      GROUP BY pa.name, pb.brand
    columns:
      name: [products.name]
      brand: [products.brand]
      units: [sales.quantity]

  one calendar that filters and one that is written:
    sql: |
      SELECT back.week, avg(r.amount) AS refunded
      FROM refunds r
      JOIN sales s ON s.id = r.sale_id
      JOIN days sold ON sold.day = s.day AND sold.is_holiday
      JOIN days back ON back.day = r.day
      GROUP BY back.week
    columns:
      week: [days.week]
      refunded: [refunds.amount]
    filters: [sales]

  # Lateral views

  revenue by tag:
    sql: |
      SELECT t.tag, sum(s.amount) AS revenue
      FROM sales s JOIN products p ON p.id = s.product_id
      LATERAL VIEW explode(p.tags) t AS tag
      GROUP BY t.tag
    columns:
      tag: [products.tags]
      revenue: [sales.amount]

  a map and a split text in two lateral views:
    sql: |
      SELECT id, concat(spec, '=', setting) AS spec, word
      FROM products
      LATERAL VIEW OUTER explode(specs) m AS spec, setting
      LATERAL VIEW explode(split(name, ' ')) w AS word
    columns:
      id: [products.id]
      spec: [products.specs]
      word: [products.name]

  a lateral view that only filters:
    sql: |
      SELECT DISTINCT s.shopper_id
      FROM sales s JOIN campaigns c ON c.id = s.campaign_id
      LATERAL VIEW posexplode(c.channels) x AS place, channel
      WHERE place = 0 AND channel = 'email'
    columns:
      shopper_id: [sales.shopper_id]
    filters: [campaigns]

  each day of a campaign with its sales:
    sql: |
      WITH running AS (
        SELECT id, day FROM campaigns LATERAL VIEW explode(sequence(starts, ends)) x AS day
      )
      SELECT r.day, collect_set(s.product_id) AS sold
      FROM running r LEFT JOIN sales s ON s.campaign_id = r.id AND s.day = r.day
      GROUP BY r.day
    columns:
      day: [campaigns.starts, campaigns.ends]
      sold: [sales.product_id]
