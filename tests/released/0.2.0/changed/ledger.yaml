id: ledger
version: 1.0.0
outputs:
  - {name: ledger, location: gold/ledger, saveMode: append, type: DATA_ASSET}
