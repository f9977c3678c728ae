"""A smooth path through chosen views, and its film."""
