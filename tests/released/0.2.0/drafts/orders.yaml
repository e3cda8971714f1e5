id: inferred_contract
version: 0.1.0
status: draft
inputs:
  - name: input_1
    location: /lake/bronze/raw
    format: csv
    description: 'Observed: contributes to a produced output column of orders.'
    csv:
      delimiter: ','
      header: true
      encoding: UTF-8
      quote: '"'
      escape: \
      nullValue: ''
      dateFormat: yyyy-MM-dd
      timestampFormat: yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]
    schema:
      fields:
        - {name: id, type: string, required: true, nullable: true}
        - {name: email, type: string, required: true, nullable: true}
        - {name: day, type: string, required: true, nullable: true}
  - name: input_2
    location: /lake/control/calendar
    format: parquet
    description: >-
      Observed: only shapes the rows of orders, as in filter/join conditions, and reaches
      none of its columns. Review whether this is a CONTROL input.
    schema:
      fields:
        - {name: day, type: string, required: true, nullable: true}
outputs:
  - name: orders
    location: /lake/gold/orders
    format: parquet
    saveMode: overwrite
    derivedFrom: [input_1, input_2]
    schema:
      fields:
        - {name: id, type: string, required: true, nullable: true}
        - {name: email, type: string, required: true, nullable: true}
extensions:
  draftEvidence:
    version: 1
    writer:
      assets: [orders]
      run: 9cae5dd7-f70e-4852-97bf-51f102891324
