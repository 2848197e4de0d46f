"""The processed dataset on disk: its folder and its reader."""
