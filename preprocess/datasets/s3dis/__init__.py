"""S3DIS, and the images of 2D-3D-S."""
