"""Lists and reads the files of folders and archives."""
