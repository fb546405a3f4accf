# The tracker that ships trained. docs/configuration.md explains every key, and the model card has its data.
format: 1

data:
  sources:
    - {kind: sequences, ratio: 51}
    - {kind: stills, ratio: 26}
    - {kind: patches, ratio: 8}
    - {kind: frames, ratio: 15}
  holdout: 0.02
  max_gap: 120
  online_gap: 12
  scale_jitter: 0.25
  center_jitter: 1.4
  online_jitter: 0.1
  cached_images: 2000
  augment:
    flip: 0.5
    transpose: 0.2
    brightness: 0.1
    deform: 0.95
    pose: 0.45
    background: 0.55
    distractor: 0.4
    occlusion: 0.2
    elsewhere: 0.6
    camera: 0.7
    harsh_light: 0.12
    one_stream: 0.5
    modality_loss: 0.3
    stale_template: 0.3

model:
  encoder: gated
  template_size: 64
  template_factor: 2
  search_size: 128
  search_factor: 4
  smooth_crops: true
  width: 64
  heads: 4
  head_widths: [32, 32]

train:
  init: resnet18.a1_in1k
  loaded_lr_factor: 1
  weight_decay: 0.05
  grad_clip: 5
  dense_boxes: true
  own_statistics: 0.3
  workers: 0
  validation_samples: 128
  checkpoint_steps: 100
  stage1: {epochs: 12, samples_per_epoch: 6400, batch_size: 16, lr: 4.0e-3, schedule: cosine, absent: 0.12}
  stage2: {epochs: 2, samples_per_epoch: 3200, batch_size: 8, lr: 2.0e-3, schedule: cosine, absent: 0.35}

test:
  checkpoint: pretrained/small.safetensors
  window: 0.7
  size_rate: 0.6
  min_size: 4
  cautious: true
  lost_below: 0.5

tta:
  method: none

# These replace the values above when training starts from a trained tracker, as with --init small.
finetune:
  data.sources: [{kind: sequences, ratio: 4}, {kind: frames, ratio: 1}]
  data.holdout: 0.25
  train.frozen_statistics: true
  train.tracked_frames: 150
  train.validation_samples: 0
  train.stage1: {epochs: 4, samples_per_epoch: 800, batch_size: 16, lr: 2.0e-4, schedule: cosine, absent: 0.12}
  train.stage2: {epochs: 1, samples_per_epoch: 400, batch_size: 8, lr: 1.0e-4, schedule: cosine, absent: 0.35}
