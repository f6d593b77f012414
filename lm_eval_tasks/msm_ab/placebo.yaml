include: _battery_yaml
task: msm_ab_placebo
metadata:
  version: 1
  msm_ab_battery: placebo
  msm_ab_set: balanced
