"""Scorers that judge a picture by its looks: saliency, quality and composition."""
