"""From photos to a dataset with material maps that agree across views."""
