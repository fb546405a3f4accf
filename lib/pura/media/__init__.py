"""Images, video, tables and folders of files, on disk or in LMDB. Imports no torch."""
