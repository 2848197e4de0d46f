# Finer depth, and more frames from a video.
depth_resolution: 800
video_frames: 300
