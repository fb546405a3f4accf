# vitb_256 as the paper's authors released it; docs/reproducing.md lists the differences.
# docs/configuration.md explains every key.
format: 1

data:
  sources:
    - {kind: sequences}
  holdout: 0
  validate_on_test: true
  max_gap: 200
  scale_jitter: 0.25
  center_jitter: 1.5
  augment: {flip: 0.5, brightness: 0.2}

model:
  encoder: vit
  template_size: 128
  template_factor: 2
  search_size: 256
  search_factor: 4
  width: 768
  depth: 12
  heads: 12
  head_widths: [256, 128, 64, 32]
  drop_path: 0.1

train:
  init: vit_base_patch16_224.mae  # the paper starts from an OSTrack or TBSI file: give it with --init
  loaded_lr_factor: 1
  weight_decay: 1.0e-4
  grad_clip: 0.1
  stage1: {epochs: 15, samples_per_epoch: 60000, batch_size: 128, micro_batch: 32, lr: 1.0e-5, drop_after_epoch: 10}
  stage2: {epochs: 5, samples_per_epoch: 20000, batch_size: 64, micro_batch: 64, lr: 1.0e-4, drop_after_epoch: 3,
           one_box: true, absent: 0.8}

test:
  first_box: init
  update_interval: 30
  update_threshold: 0.9
  score_decay: 0.999

tta:
  method: pura
  options:
    pura: {momentum: 0.1, interval: 3, lr_mean: 1.0e-4, lr_var: 5.0e-5, threshold: 0.6, spread_decay: 0.95}
    adabn: {as_in_pura: true}
    tent: {as_in_pura: true}
