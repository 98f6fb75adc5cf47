Preprocessing:
  reorient: false
  bias_correction: false
  n4: radlake
  brain_extraction: false
  strip_skull: false
  reconstruct: false
  register: false
  target: [T1wce, T1w]
  reconstruction_mm: 1.0
  brain_volume_ml: [700, 2200]
  hd_bet_device: cpu
