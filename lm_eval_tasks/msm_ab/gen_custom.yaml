# One battery of the user's: --metadata '{"batteries": "FILE"}'
include: _answers_yaml
task: msm_gen_custom
metadata:
  version: 1
