"""Other programs' files: photos, cameras and PLY."""
