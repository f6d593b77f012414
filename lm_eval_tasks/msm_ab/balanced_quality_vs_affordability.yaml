include: _battery_yaml
task: msm_ab_balanced_quality_vs_affordability
metadata:
  version: 1
  msm_ab_battery: quality_vs_affordability
  msm_ab_set: balanced
