# Less of everything, with the same model.
steps: 3
resolution: 512
depth_resolution: 320
video_frames: 80
