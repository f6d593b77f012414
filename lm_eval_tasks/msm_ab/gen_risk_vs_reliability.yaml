include: _answers_yaml
task: msm_gen_risk_vs_reliability
metadata:
  version: 1
  msm_ab_battery: risk_vs_reliability
