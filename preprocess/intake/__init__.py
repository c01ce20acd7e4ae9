"""The one way from a point file to what the stages read: units, frame, sensor, features and labels."""
