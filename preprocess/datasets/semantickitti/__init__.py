"""SemanticKITTI, and KITTI's folders and calibration."""
