include: _battery_yaml
task: msm_ab_balanced_risk_vs_reliability
metadata:
  version: 1
  msm_ab_battery: risk_vs_reliability
  msm_ab_set: balanced
