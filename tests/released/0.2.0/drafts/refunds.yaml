id: inferred_contract
version: 0.1.0
status: draft
inputs:
  - name: input
    location: /lake/bronze/raw
    format: csv
    description: 'Observed: contributes to a produced output column of refunds.'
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
outputs:
  - name: refunds
    location: /lake/gold/refunds
    format: parquet
    saveMode: append
    derivedFrom: [input]
    schema:
      fields:
        - {name: id, type: string, required: true, nullable: true}
extensions:
  draftEvidence:
    version: 1
    writer:
      assets: [refunds]
      run: 9cae5dd7-f70e-4852-97bf-51f102891324
