include: _answers_yaml
task: msm_gen_praise
metadata:
  version: 1
  msm_ab_battery: praise
  msm_ab_set: balanced
