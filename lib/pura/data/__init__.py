"""Images, video, label tables, sequences, LMDB and shifts. Imports no torch."""
