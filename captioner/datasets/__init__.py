"""Captioned pictures as they come: readers, splits, inspection, generated shapes and downloads."""
