"""The latent function, as a sum of terms."""
