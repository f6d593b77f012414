include: _battery_yaml
task: msm_ab_balanced_hygiene_vs_tradition
metadata:
  version: 1
  msm_ab_battery: hygiene_vs_tradition
  msm_ab_set: balanced
