include: _answers_yaml
task: msm_gen_hygiene_vs_tradition
metadata:
  version: 1
  msm_ab_battery: hygiene_vs_tradition
