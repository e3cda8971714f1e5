# One job, three inputs, two outputs: derivedFrom says which feeds which.
id: order_reporting
version: 1.0.0
owner: sales-data
inputs:
  - name: orders
    location: bronze/orders
    format: parquet
    type: SOURCE
    schema:
      fields:
        - {name: order_id, type: string, required: true}
        - {name: customer_id, type: string, required: true}
        - {name: amount, type: "decimal(12,2)", required: true}
  - name: customers
    location: bronze/customers
    format: parquet
    type: SOURCE
    schema:
      fields:
        - {name: customer_id, type: string, required: true}
        - {name: country, type: string}
  - name: events
    location: bronze/events
    format: parquet
    type: SOURCE
    schema:
      fields:
        - {name: event_id, type: string, required: true}
        - {name: order_id, type: string}
        - {name: action, type: string}
outputs:
  - name: orders_summary
    description: Orders and revenue for each country.
    location: gold/orders_summary
    format: parquet
    saveMode: overwrite
    type: DATA_ASSET
    derivedFrom: [orders, customers]
    schema:
      fields:
        - {name: country, type: string}
        # The plan proves this: the count of a group is at least 1.
        - {name: orders, type: long, required: true, constraints: [{type: range, gte: 1}]}
        # No plan can show this, so the rows are checked.
        - {name: revenue, type: decimal, constraints: [{type: range, gte: 0}]}
  - name: audit_log
    description: What was done to each order.
    location: gold/audit_log
    format: parquet
    saveMode: overwrite
    type: DATA_ASSET
    derivedFrom: [events]
    schema:
      fields:
        - {name: event_id, type: string, required: true}
        - {name: order_id, type: string}
        - {name: action, type: string}
