# The paper's tracker on DINOv2-B, trained through low-rank updates. docs/configuration.md explains every key.
format: 1

data:
  sources:
    - {kind: sequences}
  max_gap: 200
  scale_jitter: 0.25
  center_jitter: 1.5
  augment: {flip: 0.5, brightness: 0.2}

model:
  encoder: vit
  patch_size: 14
  layer_scale: true
  template_size: 112
  template_factor: 2
  search_size: 224
  search_factor: 4
  width: 768
  depth: 12
  heads: 12
  head_widths: [256, 128, 64, 32]
  drop_path: 0.1

train:
  init: facebook/dinov2-base
  lora_rank: 64
  loaded_lr_factor: 1
  weight_decay: 0.1
  grad_clip: 1
  stage1: {epochs: 15, samples_per_epoch: 60000, batch_size: 128, micro_batch: 32, lr: 1.0e-4, drop_after_epoch: 10}
  stage2: {epochs: 5, samples_per_epoch: 20000, batch_size: 64, micro_batch: 64, lr: 1.0e-4, drop_after_epoch: 3}

tta:
  method: pura
