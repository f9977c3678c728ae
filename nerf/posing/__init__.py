"""Finding the poses of bare photos or of a video, with pycolmap."""
