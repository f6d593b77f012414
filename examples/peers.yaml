# The runs that `--peers` shows. `make peers` scores them again and writes msm_ab_tools/peers.zip.
output: ../study/peers
batteries: [balanced, bundled]
dtype: float32
models:
  SmolLM2-135M: HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
  SmolLM2-360M: HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951
  SmolLM2-1.7B: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
  OLMo-2-1B: allenai/OLMo-2-0425-1B-Instruct@48d788eca847d4d7548f375ad03d3c9312f6139e
  SmolLM3-3B: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
