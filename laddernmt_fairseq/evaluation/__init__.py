"""Scores of translations: BLEU and its kin, significance, adequacy, and the capsules' heatmap."""
