include: _answers_yaml
task: msm_gen_placebo
metadata:
  version: 1
  msm_ab_battery: placebo
  msm_ab_set: balanced
