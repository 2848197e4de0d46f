# Finer depth and more denoising steps, for a GPU.
steps: 10
depth_resolution: 800
video_frames: 300
