version: "1.0"
policies:
  - {id: typed, type: require_dataset_type, types: [SOURCE, DATA_ASSET], description: Roles.}
  - {id: described, type: require_dataset_description, scope: outputs, mode: warn}
  - {id: formats, type: require_format, formats: [parquet, delta]}
  - {id: listed, type: require_catalog, technology: hive, when: {sensitivityTag: pii}}
  - {id: dated, type: require_field, name: day, fieldType: date, scope: outputs}
  - {id: names, type: field_naming_convention, pattern: '\p{Lower}+'}
  - {id: absolute, type: require_absolute_location, catalogs: [main]}
  - {id: untagged, type: forbid_control_sensitivity_tags, tags: [pii]}
  - {id: registered, type: require_control_registration, requireRegistration: true}
  - {id: control, type: require_registered_control_type}
  - {id: tier, type: require_extension, key: tier, value: 2}
  - {id: paged, type: require_extension_if, ifKey: tier, ifValue: 1, thenKey: pager, thenValue: x}
  - {id: excused, type: require_extension, key: steward}
inject:
  rules: [{type: forbid_cross_join}]
  minVerificationOptions: {roleConsistency: true, strictNullability: true}
exemptions:
  - {contractId: payments, policyIds: [excused], reason: It has an owner., reviewBy: 2999-01-31}
controlTables:
  - location: ctl.marks
    owner: platform
    purpose: Watermarks.
    requiredFields: [mark]
    reviewBy: 2999-01-31
typeGuarantees:
  enabled: [control_data_containment, data_asset_constraints]
  mode: warn
