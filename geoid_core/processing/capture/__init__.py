"""Photos, video and existing datasets, as upright sRGB frames with the cameras that came with them."""
