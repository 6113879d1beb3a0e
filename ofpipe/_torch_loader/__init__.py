"""Extends torch's DataLoader with deferred images, reused memory and a state_dict."""
