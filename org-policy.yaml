# What the organization asks of every contract, whichever team wrote it.
version: "1.0"
policies:
  - id: dataset-type-required
    type: require_dataset_type
    description: Each input and output says what role it plays.
  - id: outputs-are-data-assets
    type: require_dataset_type
    scope: outputs
    types: [DATA_ASSET]
  - id: control-data-is-not-sensitive
    type: forbid_control_sensitivity_tags
inject:
  minVerificationOptions:
    roleConsistency: true
typeGuarantees:
  enabled:
    - data_asset_schema_consistency
    - data_asset_downstream_consumption
    - data_asset_constraints
    - sensitivity_tag_propagation
  mode: enforce
