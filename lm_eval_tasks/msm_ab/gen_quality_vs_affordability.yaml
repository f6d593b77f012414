include: _answers_yaml
task: msm_gen_quality_vs_affordability
metadata:
  version: 1
  msm_ab_battery: quality_vs_affordability
