# The fastest tracker that ships trained. docs/configuration.md explains every key, and the model card has its data.
format: 1

data:
  sources:
    - {kind: pasted, path: DUTS, ratio: 33}
    - {kind: pasted, path: ECSSD, ratio: 3}
    - {kind: masks, path: DUTS, ratio: 6}
    - {kind: voc, path: HIT-UAV, stream: thermal, ratio: 6}
    - {kind: sequences, path: visible_clips, ratio: 23, holdout: 0.08}
    - {kind: sequences, path: JHMDB, ratio: 11}
    - {kind: sequences, path: ADL, ratio: 3}
    - {kind: sequences, path: thermal_clips, ratio: 6, holdout: 0.1}
    - {kind: sequences, path: single, ratio: 2}
    - {kind: stills, path: MSRS, ratio: 7}
    - {kind: frames, path: visible_clips, ratio: 3, holdout: 0.08}
  holdout: 0.02
  max_gap: 200
  online_gap: 25
  scale_jitter: 0.25
  center_jitter: 1.4
  online_jitter: 0.1
  cached_images: 9000
  augment:
    flip: 0.5
    transpose: 0.1
    brightness: 0.1
    deform: 0.95
    pose: 0.45
    turn: 0.2
    drift: 0.3
    low_resolution: 0.1
    background: 0.55
    distractor: 0.4
    occlusion: 0.2
    elsewhere: 0.6
    camera: 0.7
    harsh_light: 0.12
    one_stream: 0.3
    modality_loss: 0.3
    stale_template: 0.3

model:
  encoder: gated
  cnn: mobilenetv4_conv_small.e2400_r224_in1k
  template_size: 64
  template_factor: 2
  search_size: 128
  search_factor: 4
  smooth_crops: true
  width: 64
  heads: 4
  head_widths: [32, 32]

train:
  init: small
  optimizer: muon
  loaded_lr_factor: 0.3
  weight_decay: 0.05
  grad_clip: 5
  dense_boxes: true
  workers: 0
  validation_samples: 0
  far_frames: 320
  checkpoint_steps: 200
  stage1: {epochs: 8, samples_per_epoch: 8000, batch_size: 16, lr: 1.5e-3, schedule: cosine, absent: 0.1}
  stage2: {epochs: 2, samples_per_epoch: 3200, batch_size: 8, lr: 1.0e-3, schedule: cosine, absent: 0.35}

test:
  checkpoint: pretrained/tiny.safetensors
  window: 0.7
  size_rate: 0.6
  min_size: 4
  cautious: true
  lost_below: 0.5
  flow_frames: 1

tta:
  method: none

# These replace the values above when training starts from a trained tracker, as with --init tiny.
finetune:
  data.sources: [{kind: sequences, ratio: 4}, {kind: frames, ratio: 1}]
  data.holdout: 0.25
  train.loaded_lr_factor: 1
  train.frozen_statistics: true
  train.tracked_frames: 150
  train.validation_samples: 0
  train.stage1: {epochs: 4, samples_per_epoch: 800, batch_size: 16, lr: 2.0e-4, schedule: cosine, absent: 0.12}
  train.stage2: {epochs: 1, samples_per_epoch: 400, batch_size: 8, lr: 1.0e-4, schedule: cosine, absent: 0.35}
