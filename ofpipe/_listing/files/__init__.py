"""Lists the files in folders and archives, and reads those in archives."""
