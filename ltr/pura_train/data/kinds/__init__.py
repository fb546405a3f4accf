"""One file for each kind of still images. `read` gives a folder's items, and `NEEDS` says what it must hold."""
