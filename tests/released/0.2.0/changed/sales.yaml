id: sales
version: 1.1.0
owner: sales-data
inputs:
  - name: raw
    location: bronze/raw
    format: csv
    csv: {header: true}
    type: SOURCE
    schema:
      fields:
        - {name: id, type: string, required: true}
        - {name: email, type: string, sensitivityTags: [pii]}
  - name: calendar
    location: control/calendar
    type: CONTROL
    schema:
      fields:
        - {name: day, type: string}
outputs:
  - name: orders
    location: gold/orders
    format: parquet
    saveMode: overwrite
    type: DATA_ASSET
    schema:
      fields:
        - {name: id, type: string, required: true, constraints: [{type: length, min: 1}]}
  - name: refunds
    location: gold/refunds
    type: DATA_ASSET
    derivedFrom: [raw]
    schema:
      fields:
        - {name: id, type: string, required: true}
