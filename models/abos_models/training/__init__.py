"""Targets, losses, augmentation and the training loop."""
