# @package _global_
# LadderNMT with the CTC head, at a size for a laptop:
#   fairseq-hydra-train --config-dir examples/hydra --config-name ladder task.data=$PWD/data

common:
  user_dir: laddernmt_fairseq
  log_format: json

task:
  _name: dual_translation
  data: ???

# Any preset's name. Further keys here replace its options.
model:
  _name: ladder_fullynat_tiny

criterion:
  _name: ctc_kl

optimizer:
  _name: muon
  adam_betas: (0.9,0.98)
  weight_decay: 0.1

lr_scheduler:
  _name: trapezoid

optimization:
  lr: [8e-3]
  max_update: 3000
  clip_norm: 1.0

dataset:
  max_tokens: 1536

checkpoint:
  best_checkpoint_metric: bleu
  maximize_best_checkpoint_metric: true
  no_epoch_checkpoints: true
