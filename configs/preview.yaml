# A first look at a capture, with the small bundled model. Needs no GPU and no download.
predictor: lite
depth_resolution: 256
video_frames: 40
