"""What the latent of a trained model does: the measures, and a report that shows them."""
