include: _battery_yaml
task: msm_ab_praise
metadata:
  version: 1
  msm_ab_battery: praise
  msm_ab_set: balanced
