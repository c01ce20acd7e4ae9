"""Point Cloud Mamba. Start at network.py."""
