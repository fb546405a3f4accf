# The paper's network at a size that a CPU can train. docs/configuration.md explains every key.
format: 1

data:
  sources:
    - {kind: pasted, path: DUTS, ratio: 30}
    - {kind: pasted, path: ECSSD, ratio: 3}
    - {kind: masks, path: DUTS, ratio: 12}
    - {kind: voc, path: HIT-UAV, stream: thermal, ratio: 7}
    - {kind: sequences, path: visible_clips, ratio: 22, holdout: 0.25}
    - {kind: sequences, path: thermal_clips, ratio: 6, holdout: 0.2}
    - {kind: sequences, path: single, ratio: 3}
    - {kind: stills, path: MSRS, ratio: 10}
    - {kind: frames, path: visible_clips, ratio: 7, holdout: 0.25}
  holdout: 0.02
  max_gap: 200
  online_gap: 25
  scale_jitter: 0.22
  center_jitter: 1.0
  online_jitter: 0.08
  cached_images: 20000
  # The light changes little within a sample, so the paper's corruption is a real shift for this network.
  augment:
    flip: 0.5
    transpose: 0.1
    brightness: 0.15
    deform: 0.9
    pose: 0.25
    background: 0.4
    distractor: 0.3
    occlusion: 0.15
    elsewhere: 0.6
    camera: 0.3
    one_stream: 0.3
    modality_loss: 0.25
    stale_template: 0.4

model:
  encoder: vit_any
  template_size: 80
  template_factor: 2
  search_size: 160
  search_factor: 4
  smooth_crops: true
  width: 192
  depth: 6
  heads: 3
  head_widths: [64, 32, 32, 32]
  drop_path: 0

train:
  init: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
  optimizer: muon
  loaded_lr_factor: 0.5
  weight_decay: 0.05
  grad_clip: 5
  dense_boxes: true
  workers: 0
  validation_samples: 0
  far_frames: 256
  checkpoint_steps: 200
  stage1: {epochs: 10, samples_per_epoch: 8000, batch_size: 32, micro_batch: 32, lr: 1.0e-3, schedule: cosine, absent: 0.03}
  stage2: {epochs: 1, samples_per_epoch: 3200, batch_size: 16, lr: 1.0e-3, schedule: cosine, absent: 0.35}

test:
  checkpoint: pretrained/vitt.safetensors
  size_rate: 0.6
  min_size: 4

tta:
  method: auto

finetune:
  data.sources: [{kind: sequences, ratio: 4}, {kind: frames, ratio: 1}]
  data.holdout: 0.25
  train.frozen_statistics: true
  train.tracked_frames: 150
  train.stage1: {epochs: 4, samples_per_epoch: 800, batch_size: 16, lr: 1.0e-4, schedule: cosine, absent: 0.03}
  train.stage2: {epochs: 1, samples_per_epoch: 400, batch_size: 8, lr: 1.0e-4, schedule: cosine, absent: 0.35}
