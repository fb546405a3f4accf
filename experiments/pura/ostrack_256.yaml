# OSTrack (Ye et al., ECCV 2022), as its experiment vitb_256_mae_ce_32x4_ep300. It sees the visible stream alone.
format: 1

published:
  file: vitb_256_mae_ce_32x4_ep300/OSTrack_ep0300.pth.tar
  page: https://drive.google.com/drive/folders/1ttafo0O5S9DXK2PX0YqPvPrQ-HWJjhSy

model:
  encoder: ostrack
  black_last_line: true
  thermal_statistics: visible
  options: {eliminate_at: [3, 6, 9], keep_ratio: 0.7, elimination_epochs: [20, 100]}

train:
  stage1: {epochs: 300, batch_size: 128, lr: 4.0e-4, drop_after_epoch: 240}

test:
  update_threshold: 1  # the template never changes
  repeat_lone_stream: true

tta:
  method: none
