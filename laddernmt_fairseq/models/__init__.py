"""fairseq models, assembled from `nn`. fairseq imports each file here."""
