# A job with no Spark. The frame that it returns is verified before it is stored.
id: revenue_share
version: 1.0.0
owner: sales-data
inputs:
  - name: orders_summary
    location: gold/orders_summary
    type: DATA_ASSET
    schema:
      fields:
        - {name: country, type: string}
        - {name: orders, type: long, required: true}
        - {name: revenue, type: decimal}
outputs:
  - name: revenue_share
    description: Each country's part of the revenue.
    location: gold/revenue_share
    type: DATA_ASSET
    schema:
      fields:
        - {name: country, type: string}
        - {name: share, type: double, constraints: [{type: range, gte: 0, lte: 1}]}
