"""Small tools that know nothing of scenes: errors, threads, progress, digests."""
