# TBSI (Hui et al., CVPR 2023), as its experiment vitb_256_tbsi_32x1_1e4_lasher_15ep_sot.
format: 1
extends: ostrack_256

published:
  file: the SOT checkpoint TBSITrack_ep0015.pth.tar
  page: https://github.com/RyanHTR/TBSI

model:
  encoder: tbsi
  thermal_statistics: thermal
  options: {bridge_after: [3, 6, 9], eliminate_at: []}

train:
  init: ostrack_256
  stage1: {epochs: 15, batch_size: 128, lr: 1.0e-4, drop_after_epoch: 10}
