- id: msmab-validate
  name: msmab-validate
  description: Check A/B batteries and their provenance records.
  entry: msmab-validate
  language: python
  files: (_ab\.jsonl|(^|/)provenance_[^/]+\.json)$
  require_serial: true
