# SUTrack-T224 (Chen et al., AAAI 2025). Its weights are downloaded on first use.
format: 1

published:
  repository: xche32/SUTrack
  file: "*t224*.pth*"

data: {max_gap: 400, scale_jitter: 0.5, center_jitter: 1.75}

model:
  encoder: sutrack
  template_size: 112
  search_size: 224
  black_last_line: true
  thermal_statistics: visible
  width: 384
  depth: 12
  heads: 6
  layer_scale: true
  registers: 2
  options: {stem_depth: 1, templates: 1}

train:
  init: sutrack_t224

test:
  update_threshold: 1  # the template never changes
  repeat_lone_stream: true

tta:
  method: none
