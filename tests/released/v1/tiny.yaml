format: 1
model:
  depth: 1
  head_widths:
  - 4
  heads: 2
  search_size: 64
  template_size: 32
  width: 8
test:
  checkpoint: tiny.safetensors
train:
  init: null
  stage1:
    batch_size: 2
    epochs: 2
    samples_per_epoch: 2
  stage2:
    batch_size: 2
    epochs: 1
    samples_per_epoch: 2
  validation_samples: 0
  workers: 0
