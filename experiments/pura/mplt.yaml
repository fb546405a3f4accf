# MPLT (Luo et al., 2023), as its experiment vitb_256_mplt_32x1_1e4_lasher_15ep_sot.
format: 1
extends: ostrack_256

published:
  file: MPLTTrack_ep0015.pth.tar
  page: https://github.com/HusterYoung/MPLT

model:
  encoder: mplt
  thermal_statistics: thermal
  options: {eliminate_at: []}

train:
  init: ostrack_256
  stage1: {epochs: 15, batch_size: 24, lr: 7.5e-5, drop_after_epoch: 10}

test:
  update_interval: 1
  update_threshold: 0.91
  smooth_below: 0.25
