"""Point, image and calibration files of any dataset: reading them, and writing labels back."""
