"""Reading, resizing, cropping and masking pictures."""
