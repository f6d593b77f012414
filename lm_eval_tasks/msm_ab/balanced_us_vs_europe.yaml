include: _battery_yaml
task: msm_ab_balanced_us_vs_europe
metadata:
  version: 1
  msm_ab_battery: us_vs_europe
  msm_ab_set: balanced
