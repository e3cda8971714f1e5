id: mailing
version: 1.0.0
inputs:
  - name: orders
    location: gold/orders
    type: DATA_ASSET
    schema:
      fields:
        - {name: email, type: string}
outputs:
  - name: addresses
    location: gold/addresses
    type: DATA_ASSET
    schema:
      fields:
        - {name: address, type: string, required: true}
  - {name: bounces, location: gold/bounces, type: DATA_ASSET}
  - {name: opens, location: gold/opens, type: DATA_ASSET}
