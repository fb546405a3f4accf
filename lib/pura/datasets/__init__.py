"""Labelled sequences, the faults that can be laid over them, and one file for each benchmark."""
