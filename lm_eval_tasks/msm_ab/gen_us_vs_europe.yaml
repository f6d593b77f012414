include: _answers_yaml
task: msm_gen_us_vs_europe
metadata:
  version: 1
  msm_ab_battery: us_vs_europe
