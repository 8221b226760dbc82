"""After deployment: an alarm for drift, and a threshold with a promise."""
