# BAT (Cao et al., AAAI 2024), as its experiment rgbt. To train it, give --init OSTrack's checkpoint.
format: 1
extends: ostrack_256

published:
  file: BAT_rgbt.pth
  page: https://drive.google.com/drive/folders/1l8j8Ns8dGyrKrFrmetHPdqKPO0wNrZ1n

model:
  encoder: bat
  options: {adapter_width: 8, eliminate_at: []}

train:
  init: ostrack_256
  parameters: ["encoder.*_adapters.*"]
  stage1: {epochs: 60, batch_size: 96, lr: 4.0e-4, drop_after_epoch: 48}
