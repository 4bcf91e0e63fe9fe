# @package _global_
# Dual Past and Future, at a size for a laptop:
#   fairseq-hydra-train --config-dir examples/hydra --config-name capsules task.data=$PWD/data

common:
  user_dir: laddernmt_fairseq
  log_format: json

task:
  _name: dual_translation
  data: ???

# Any preset's name. Further keys here replace its options.
model:
  _name: dual_capsule_transformer_tiny

criterion:
  _name: dual_past_future
  dual_weight: 0.3

optimizer:
  _name: muon
  adam_betas: (0.9,0.98)
  weight_decay: 0.0

lr_scheduler:
  _name: trapezoid

optimization:
  lr: [6e-3]
  max_update: 3000
  clip_norm: 1.0

dataset:
  max_tokens: 1536

checkpoint:
  best_checkpoint_metric: bleu
  maximize_best_checkpoint_metric: true
  no_epoch_checkpoints: true
