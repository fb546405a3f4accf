# SUTrack-B224 (Chen et al., AAAI 2025). Its weights are downloaded on first use.
format: 1
extends: sutrack_t224

published:
  file: "*b224*.pth*"

model:
  width: 512
  depth: 24
  heads: 8
  options: {stem_depth: 3, templates: 2}

train:
  init: sutrack_b224

test:
  update_interval: 25
  update_threshold: 0.7
  update_from: latest
