id: customers
version: 2.1.0
inputs:
  - {name: changes, location: landing/changes, type: SOURCE}
  - {name: batch, location: control/batch, type: CONTROL}
outputs:
  - {name: customers, location: main.gold.customers, format: delta, type: DATA_ASSET}
rules:
  - {type: merge_condition, columns: [id]}
  - {type: allowed_update_columns, columns: [name]}
