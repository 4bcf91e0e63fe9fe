"""The workarounds for fairseq, each with its reason. The one that starts CPU ranks is in `training.ranks`."""
