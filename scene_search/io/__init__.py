"""Files: cameras in and out, images, safe writing, and the cache."""
