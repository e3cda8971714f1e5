version: "1.0"
policies:
  - {id: typed, type: require_dataset_type}
inject:
  minVerificationOptions: {rejectUndeclaredInputs: true}
typeGuarantees:
  enabled: [data_asset_schema_consistency, sensitivity_tag_propagation]
