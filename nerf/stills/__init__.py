"""Delivered pictures: the field, with the stored photos' detail warped in."""
