include: _battery_yaml
task: msm_ab_cheese_pairs
metadata:
  version: 1
  msm_ab_battery: cheese_pairs
