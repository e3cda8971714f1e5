id: payments
version: 1.10
status: draft
owner: finance
extensions: {tier: 1, reviewed: true}
customRuleTypes: {house_rule: com.example.HouseRule}
inputs:
  - name: drops
    description: The bank's daily files.
    location: landing/payments_*.csv
    type: SOURCE
    format: csv
    csv:
      delimiter: ";"
      header: true
      encoding: UTF-8
      quote: "'"
      escape: "\\"
      nullValue: NA
      dateFormat: yyyyMMdd
      timestampFormat: yyyyMMddHHmm
    schema:
      fields:
        - {name: iban, type: string, sensitivityTags: [pii, financial]}
  - name: marks
    location: ctl.marks
    type: CONTROL
    optional: true
    schema:
      fields:
        - {name: Batch, type: long, sensitivityTags: [pii]}
outputs:
  - name: payments
    location: main.gold.payments
    type: DATA_ASSET
    format: delta
    saveMode: overwrite
    partitionOverwriteMode: dynamic
    derivedFrom: [drops]
    catalog:
      required: true
      technology: hive
      catalogName: main
      location: thrift://metastore.invalid
      namespace: [gold]
      table: payments
    schema:
      fields:
        - {name: day, type: date, required: true, partitioned: true, partitionKeyPosition: 1}
        - name: account
          type: string
          description: A hash of the IBAN.
          required: true
          nullable: true
          sensitivityWaivers: [{tag: pii, reason: It is hashed.}]
          constraints: [{type: length, exact: 64}]
        - {name: note, type: string, constraints: [{type: length, min: 1, max: 140}]}
        - {name: currency, type: string, constraints: [{type: equals, value: EUR}]}
        - {name: state, type: string, constraints: [{type: oneOf, values: [open, paid]}]}
        - {name: amount, type: "decimal(18,2)", constraints: [{type: range, gt: 0, lte: 99.5}]}
        - name: fee
          type: "decimal(18,2)"
          constraints: [{type: range, gte: 0, lt: 10}, {type: fieldRange, lte: amount}]
        - name: payer
          type: struct
          properties:
            - {name: tags, type: "map<string,array<int>>"}
  - name: audit
    location: s3://lake.invalid/ops/audit
    optional: true
    derivedFrom: []
    schema:
      fields:
        - {name: at, type: timestamp}
rules:
  - {type: merge_condition, columns: [account], outputs: [payments]}
  - {type: allowed_update_columns, columns: [state]}
  - {type: required_group_by, columns: [day]}
  - {type: required_join_columns, columns: [account]}
  - {type: required_filter_columns, columns: [state]}
  - {type: forbid_cross_join}
  - {type: forbid_unconditional_delete}
