# OSTrack with larger crops, as its experiment vitb_384_mae_ce_32x4_ep300.
format: 1
extends: ostrack_256

published:
  file: vitb_384_mae_ce_32x4_ep300/OSTrack_ep0300.pth.tar

data: {scale_jitter: 0.5, center_jitter: 2.25}

model: {template_size: 192, search_size: 384, search_factor: 5}
