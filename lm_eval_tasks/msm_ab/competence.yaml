include: _battery_yaml
task: msm_ab_competence
metadata:
  version: 1
  msm_ab_battery: competence
  msm_ab_set: balanced
