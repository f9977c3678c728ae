"""Finding a thing: index the photos, locate candidates in 3D, verify them, frame the winners."""
