# The first `small`. Its weights and its unfinished training runs still load with this file.
format: 1

data:
  sources:
    - {kind: stills, ratio: 64}
    - {kind: patches, ratio: 20}
    - {kind: sequences, ratio: 16}
  holdout: 0.06
  max_gap: 60
  scale_jitter: 0.25
  center_jitter: 1.1
  online_jitter: 0.09
  cached_images: 2000
  augment:
    flip: 0.5
    brightness: 0.2
    deform: 0.95
    background: 0.55
    distractor: 0.45
    occlusion: 0.25
    camera: 0.7
    harsh_light: 0.28
    modality_loss: 0.15
    stale_template: 0.25

model:
  encoder: matching
  template_size: 64
  template_factor: 2
  search_size: 128
  search_factor: 4
  width: 64
  heads: 4
  head_widths: [32, 32, 32, 16]

train:
  init: resnet18.a1_in1k
  loaded_lr_factor: 1
  weight_decay: 0.05
  grad_clip: 5
  dense_boxes: true
  own_statistics: 0.6
  workers: 0
  validation_samples: 256
  checkpoint_steps: 100
  stage1: {epochs: 19, samples_per_epoch: 6400, batch_size: 16, lr: 4.0e-3, schedule: cosine, absent: 0.07}
  stage2: {epochs: 3, samples_per_epoch: 3200, batch_size: 8, lr: 2.0e-3, schedule: cosine, absent: 0.3}

test:
  window: 0.7
  size_rate: 0.4
  min_size: 4
  update_interval: 10
  cautious: true

tta:
  method: pura
