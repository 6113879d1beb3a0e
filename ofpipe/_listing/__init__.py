"""Turns a folder, archive, list or COCO file into a Manifest. It writes no dataset."""
