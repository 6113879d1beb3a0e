"""DataLoader: the loader of torch, with deferred images, reused memory and a state_dict."""
