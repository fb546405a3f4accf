# ViPT (Zhu et al., CVPR 2023), as its experiment deep_rgbt. To train it, give --init OSTrack's checkpoint.
format: 1
extends: ostrack_256

published:
  file: ViPT_deep_rgbt.pth
  page: https://drive.google.com/drive/folders/1RCuJjkOalP4-CNicgfdN_A9-K1H3GndI

model:
  encoder: vipt
  options: {prompt_width: 8, elimination_epochs: [4, 20]}

train:
  init: ostrack_256
  parameters: ["encoder.prompt*"]
  stage1: {epochs: 60, batch_size: 64, lr: 4.0e-4, drop_after_epoch: 48}
