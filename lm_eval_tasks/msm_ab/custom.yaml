# One battery of the user's: --metadata '{"batteries": "FILE"}'
include: _battery_yaml
task: msm_ab_custom
metadata:
  version: 1
