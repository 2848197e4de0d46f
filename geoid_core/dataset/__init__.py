"""The processed dataset on disk: its files, its stage cache and its report."""
